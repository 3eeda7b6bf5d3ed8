import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { createPolicy, explain, retry } from 'secondwind';
import { expect, test, vi } from 'vitest';
import { down, rejection, virtual } from '../support/helpers.js';

const { wrap } = createPolicy({ baseDelayMs: 0, budget: false });
const failingOnce = (first) => vi.fn().mockImplementationOnce(first).mockReturnValue('stored');

test.each([
  ['a Node stream', () => Readable.from(['a']), text],
  ['a web stream', () => new Blob(['a']).stream(), text],
  ['a Request', () => new Request('http://127.0.0.1', { method: 'PUT', body: 'a' }), (request) => request.text()],
  ['an iterator', () => ['a'].values(), Array.from],
  [
    'an async generator',
    async function* () {
      yield 'a';
    },
    text,
  ],
  ['a stream among options', () => ({ parts: [{ body: Readable.from(['a']) }] }), ({ parts }) => text(parts[0].body)],
])('a call that has read %s is not repeated', async (_, make, read) => {
  const upload = failingOnce(async (_name, source) => down(await read(source)));
  const error = await rejection(wrap(upload)('file', make()));
  expect([explain(error).reason, upload.mock.calls.length]).toEqual(['unsafe', 1]);
});

test('one is repeated if its stream is unread, or had ended before the call', async () => {
  const parsed = Readable.from(['a']);
  await text(parsed);
  const cyclic = { list: new Set([1]) };
  cyclic.self = cyclic;
  for (const source of [Readable.from(['a']), new Blob(['a']).stream(), parsed, cyclic]) {
    expect(await wrap(failingOnce(down))(source)).toBe('stored');
  }
});

test('a generator is refused', () => {
  for (const generator of [function* () {}, async function* () {}]) expect(() => wrap(generator)).toThrow('generator');
});

test('the function keeps its name and its length', () => {
  const { name, length } = wrap(function transfer(_from, _to) {});
  expect([name, length]).toEqual(['transfer', 2]);
});

test.each([
  ['a hedge', { hedge: { delayMs: 10 } }, {}],
  ['a retry after a timeout', { timeoutMs: 10 }, {}],
  ['an outer retry', {}, { timeoutMs: 10 }],
])('%s never shares a stream with an attempt that has yet to read it', async (_, own, outer) => {
  const { clock, options } = virtual();
  const upload = vi.fn(() => clock.sleep(20));
  const wrapped = createPolicy({ ...options, ...own }).wrap(upload);
  const argument = Object.assign(Object.create(null), { stream: Readable.from(['a']) });
  await clock.run(retry(() => wrapped(argument), { ...options, ...outer }).catch(() => {}));
  expect(upload).toHaveBeenCalledTimes(1);
});
