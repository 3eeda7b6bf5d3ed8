import { expect, test } from 'vitest';
import { Routes, routeOf } from '../../src/control/routes.ts';
import { times } from '../support/helpers.js';

test.each([
  ['/', '/'],
  ['/checkout', '/checkout'],
  ['/users/7/orders/8', '/users/:id/orders/:id'],
  ['/v2/users/3f2b8c1e-0a4d-4e5f-9b6a-7c8d9e0f1a2b', '/v2/users/:id'],
  ['/thumbnails/cat-12.png', '/thumbnails/:id'],
])('the route of %s is %s', (path, route) => {
  expect(routeOf(path)).toBe(route);
});

test('only the start of a long path is kept', () => {
  expect(routeOf(`/${'a'.repeat(100_000)}`).length).toBeLessThan(1000);
});

test('a route is broken by two failures in a row, and works after one success', () => {
  const routes = new Routes();
  const after = (step) => {
    routes[step]('/a');
    return routes.isBroken('/a');
  };
  const steps = ['addFailure', 'addFailure', 'addSuccess', 'addFailure', 'addFailure'];
  expect(steps.map(after)).toEqual([undefined, true, false, false, true]);
  expect(routes.isBroken('/b')).toBeUndefined();
});

test("a route's slow time rises at once and fades slowly", () => {
  const routes = new Routes();
  routes.addDuration('/a', 40_000);
  expect([routes.slowMs('/a'), routes.slowMs('/b')]).toEqual([40_000, 0]);
  routes.addDuration('/a', 10);
  expect(routes.slowMs('/a')).toBeGreaterThan(30_000);
  for (const _ of times(200, Number)) routes.addDuration('/a', 10);
  expect(routes.slowMs('/a')).toBe(10);
});

test('a flood of broken routes is forgotten, and does not push out a good one', () => {
  const routes = new Routes();
  const names = times(10_000, (index) => `/bad/${index}`);
  routes.addSuccess('/good');
  for (const name of names) times(2, () => routes.addFailure(name));
  expect([routes.isBroken('/good'), routes.isBroken(names.at(-1))]).toEqual([false, true]);
  expect(names.filter((name) => routes.isBroken(name)).length).toBeLessThan(1000);
});
