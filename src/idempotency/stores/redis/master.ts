import { ignore } from '../../../control/observe.js';
import { backgroundClock } from '../../../control/system.js';
import type { RecordUpdate, StoreCaller } from '../../store.js';
import { Batcher } from '../batcher.js';
import { type Command, pipeline, type RedisClient, scriptRunner, usesSentinel } from './client.js';
import { READ_INFO, type Safety, safetyIn } from './settings.js';

interface Written {
  readonly key: string;
  readonly record: RecordUpdate;
}

const INFO_GAP_MS = 5000;
/** Long enough for Sentinel to take the other replicas from a master that it has replaced. */
const WAIT_MS = 1500;
/** `WAIT` holds up every command behind it on the connection, so it is brief while no replica is there. */
const BRIEF_WAIT_MS = 25;

const refusal = (reason: string): Error =>
  new Error(`redisStore refuses this Redis: ${reason}, or pass lossy: true to accept that a request may run twice`);

/** One Redis master, and whether a record that it holds would outlive a full memory, a restart and a failover. */
export class Master {
  readonly #client: RedisClient;
  readonly #onUntold: (settings: string[], caller: StoreCaller | undefined) => void;
  readonly #waits = new Batcher<Written, boolean>((take) => this.#waitFor(take()), { lanes: 1, mostLanes: 1 });
  #safety: Safety | undefined;
  #reading: Promise<Safety> | undefined;
  #readAt = -Infinity;
  /** The replicas to wait for. It never goes back to 0: a master without its replicas may have been replaced. */
  #replicas: number;
  #areAllAway = false;

  constructor(client: RedisClient, onUntold: (settings: string[], caller: StoreCaller | undefined) => void) {
    this.#client = client;
    this.#onUntold = onUntold;
    this.#replicas = usesSentinel(client) ? 1 : 0;
  }

  /** Rejects if the server's settings let it lose records. `key` is any that it holds. */
  async checkSettings(key: string, caller: StoreCaller | undefined): Promise<void> {
    if (backgroundClock.now() >= this.#readAt + INFO_GAP_MS) this.#read(key).catch(ignore);
    // A refusal is never answered from memory, so that a setting that has been mended counts at once.
    const { flaw, untold } =
      this.#safety && !this.#safety.flaw ? this.#safety : await (this.#reading ?? this.#read(key));
    if (flaw) throw refusal(flaw);
    if (untold.length) this.#onUntold(untold, caller);
  }

  /** Resolves once the record that has just been written at `key` has reached a replica, if there are any. */
  async replicate(key: string, record: RecordUpdate, caller: StoreCaller | undefined): Promise<void> {
    if (this.#replicas && !(await this.#waits.add({ key, record }, caller?.timeoutMs ?? Infinity)))
      throw refusal('no replica has acknowledged the record, so a failover could lose it. Bring a replica back');
  }

  #read(key: string): Promise<Safety> {
    this.#readAt = backgroundClock.now();
    this.#reading = scriptRunner(this.#client)(READ_INFO, key, [])
      .then((info) => {
        this.#safety = safetyIn(`${info}`, this.#replicas > 0);
        const { hasReplica, replicasInStep } = this.#safety;
        this.#replicas = Math.max(this.#replicas, replicasInStep, hasReplica ? 1 : 0);
        if (replicasInStep) this.#areAllAway = false;
        return this.#safety;
      })
      .finally(() => {
        this.#reading = undefined;
      });
    return this.#reading;
  }

  /**
   * `WAIT` covers only the writes of its own connection, so each record is touched first. Each is read back afterwards,
   * since a driver that reconnects may have sent the `WAIT` to a new master.
   */
  async #waitFor(batch: Written[]): Promise<boolean[]> {
    if (!batch.length) return [];
    const replies = await pipeline(this.#client, [
      ...batch.map(({ key, record }): Command => ['PEXPIRE', key, record.ttlMs]),
      ['WAIT', this.#replicas, this.#areAllAway ? BRIEF_WAIT_MS : WAIT_MS],
      ...batch.map(({ key }): Command => ['HGET', key, 'owner']),
    ]);
    const [acknowledged, ...owners] = replies.slice(batch.length);
    this.#areAllAway = !Number(acknowledged);
    this.#replicas = Math.max(1, Number(acknowledged));
    return batch.map(({ record }, index) => !this.#areAllAway && `${owners[index]}` === record.owner);
  }
}
