/** What one route has lately done. */
interface Route {
  failuresInARow: number;
  hasSucceeded: boolean;
  /** About as long as its slowest recent success. */
  slowMs: number;
}

const MOST_ROUTES = 200;
const LONGEST_ROUTE = 200;
/** One failure may be chance. */
const FAILURES_OF_A_BROKEN_ROUTE = 2;
const SLOW_DECAY = 0.9;

/** Follows the slowest recent success: it rises at once, and falls by a tenth with each quicker one. */
export const nextSlowMs = (slowMs: number, latestMs: number): number => Math.max(latestMs, slowMs * SLOW_DECAY);

/** A segment with a digit is taken for an id, unless it is a version such as `v1`. */
const collapse = (segment: string): string => (/\d/.test(segment) && !/^v\d+$/.test(segment) ? ':id' : segment);

/** A path with its ids collapsed, so that `/users/7` and `/users/8` are one route. */
export const routeOf = (path: string): string => {
  const start = path.slice(0, LONGEST_ROUTE);
  return /\d/.test(start) ? start.split('/').map(collapse).join('/') : start;
};

/** What each of a dependency's latest routes has done. */
export class Routes {
  readonly #routes = new Map<string, Route>();

  /** `undefined` if too little is known of the route. */
  isBroken(name: string, minFailures = FAILURES_OF_A_BROKEN_ROUTE): boolean | undefined {
    const route = this.#routes.get(name);
    if (route && route.failuresInARow >= minFailures) return true;
    return route?.hasSucceeded ? false : undefined;
  }

  slowMs(name: string): number {
    return this.#routes.get(name)?.slowMs ?? 0;
  }

  addFailure(name: string): void {
    this.#get(name).failuresInARow++;
  }

  addSuccess(name: string): void {
    const route = this.#get(name);
    route.failuresInARow = 0;
    route.hasSucceeded = true;
  }

  addDuration(name: string, ms: number): void {
    const route = this.#get(name);
    route.slowMs = nextSlowMs(route.slowMs, ms);
  }

  #get(name: string): Route {
    let route = this.#routes.get(name);
    if (route) return route;
    if (this.#routes.size >= MOST_ROUTES) this.#makeRoom();
    route = { failuresInARow: 0, hasSucceeded: false, slowMs: 0 };
    this.#routes.set(name, route);
    return route;
  }

  /** Drops the older half, failing routes first, so that a flood of broken paths does not push out the good ones. */
  #makeRoom(): void {
    const names = [...this.#routes.keys()];
    names.sort((one, other) => Number(this.isBroken(one) === false) - Number(this.isBroken(other) === false));
    for (const name of names.slice(0, MOST_ROUTES / 2)) this.#routes.delete(name);
  }
}
