/** An entry is kept until at least this many others have been used since, and at most twice as many. */
const GENERATION_SIZE = 5000;

/** State for each key in recent use. Two generations make a hit a single lookup, where an LRU list would reorder. */
export class Recent<Value> {
  readonly #make: (key: string) => Value;
  readonly #mustKeep: (value: Value) => boolean;
  #recent = new Map<string, Value>();
  #older = new Map<string, Value>();

  constructor(make: (key: string) => Value, mustKeep: (value: Value) => boolean) {
    this.#make = make;
    this.#mustKeep = mustKeep;
  }

  /** The value, only if its key has been used lately. */
  peek(key: string): Value | undefined {
    return this.#recent.get(key);
  }

  get(key: string): Value {
    let value = this.#recent.get(key);
    if (value) return value;
    value = this.#older.get(key) ?? this.#make(key);
    this.#older.delete(key);
    if (this.#recent.size >= GENERATION_SIZE) {
      const kept = [...this.#older].filter(([, old]) => this.#mustKeep(old));
      this.#older = new Map([...kept, ...this.#recent]);
      this.#recent = new Map();
    }
    this.#recent.set(key, value);
    return value;
  }

  values(): Value[] {
    return [...this.#older.values(), ...this.#recent.values()];
  }
}
