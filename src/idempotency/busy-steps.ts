// A keyed step that is refused as busy throws an error with the status 409, and web frameworks pass that status on.
// Stored as the final answer of the request around the step, it would block that request's key for good. No middleware
// sees such a throw on every framework, so the refusals are counted, and a 409 is doubted if there was one meanwhile.
let count = 0;

export function noteBusyStep(): void {
  count++;
}

export const busyStepCount = (): number => count;
