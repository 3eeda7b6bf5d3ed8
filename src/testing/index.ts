export { type Fault, type FaultPlan, type Faulty, type Fetch, faultyFetch, faultyFunction } from './faults.js';
export { seededRandom } from './seeded-random.js';
export { type ContractCase, type StoreContractOptions, storeContract } from './store-contract.js';
export { type VirtualClock, type VirtualClockOptions, virtualClock } from './virtual-clock.js';
