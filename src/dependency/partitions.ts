import type { Rule } from '../control/check.js';
import type { Caller } from './caller.js';
import { Dependency } from './dependency.js';
import { Recent } from './recent.js';
import { Ticket } from './ticket.js';

/** Long enough for a signed token. */
const LONGEST_PARTITION = 8192;

export const aPartition: Rule = (value) =>
  !(Number.isFinite(value) || (typeof value === 'string' && value.length <= LONGEST_PARTITION)) &&
  `a string of up to ${LONGEST_PARTITION} characters, or a number`;

/** The partitions in recent use, of all the dependencies of one policy or client. */
export class Partitions {
  readonly #partitions = new Recent<{ dependency?: Dependency }>(
    () => ({}),
    () => false,
  );

  /** Gives each call its ticket at `whole`, or at the partition that it names. */
  deskOf(whole: Dependency): (caller: Caller, partition: unknown) => Ticket {
    // An empty name means no partition, but the number 0 is a name like any other.
    return (caller, name) => new Ticket(name || name === 0 ? this.#find(whole, name) : whole, caller);
  }

  #find(whole: Dependency, name: unknown): Dependency {
    // A reset gives the whole a new generation, which leaves its old partitions behind.
    const slot = this.#partitions.get(`${whole.generation} ${name}`);
    slot.dependency ??= new Dependency(whole.settings, undefined, whole);
    return slot.dependency;
  }
}
