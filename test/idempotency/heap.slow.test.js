// Each case runs in a process with a small heap, which a careless copy of the input would fill.
import { expect, test } from 'vitest';
import { runScript } from '../support/helpers.js';

const SMALL_HEAP = ['--max-old-space-size=256'];
const JSON_TYPE = 'application/json';
const FORM_TYPE = 'application/x-www-form-urlencoded';

/** The source of a server that is sent one request, and prints its status. `body` is the source of an expression that gives its bytes. */
const sendOne = (framework, type, body, isByteByByte) => `
  import { once } from 'node:events';
  import { connect } from 'node:net';
  import { memoryStore } from 'secondwind/idempotency';
  import { FRAMEWORKS } from './test/support/frameworks.js';
  const filled = (start, unit, end, size = 16e6) =>
    Buffer.concat([Buffer.from(start), Buffer.alloc(size - (size % unit.length), unit, 'latin1'), Buffer.from(end)]);
  function numbered(start, item, end) {
    const bytes = Buffer.alloc(16.1e6);
    let size = bytes.write(start);
    for (let index = 0; size < 16e6; index++) size += bytes.write(item(((index * 7919) % 3999971).toString(36)), size);
    return bytes.subarray(0, size + bytes.write(end, size));
  }
  const body = ${body};
  const server = await FRAMEWORKS['${framework}'](() => ({ status: 201 }), { store: memoryStore() });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const socket = connect(server.address().port, '127.0.0.1');
  const framing = ${isByteByByte} ? 'Transfer-Encoding: chunked' : 'Content-Length: ' + body.length;
  socket.write('POST /pay HTTP/1.1\\r\\nHost: x\\r\\nX-User: a\\r\\nIdempotency-Key: k\\r\\nContent-Type: ${type}\\r\\n' + framing + '\\r\\n\\r\\n');
  socket.write(body);
  console.log(String((await once(socket, 'data'))[0]).split(' ')[1]);
  process.exit();`;

test.each([
  ['empty objects', JSON_TYPE, "filled('[', '{},', '{}]')"],
  ['deep nesting', JSON_TYPE, "filled('', '[', '')"],
  ['nested large arrays', JSON_TYPE, "filled('[[1],'.repeat(400), '[],', '1' + ']'.repeat(400))"],
  ['distinct keys', JSON_TYPE, `numbered('{', (key) => '"' + key + '":0,', '"":0}')`],
  ['one form field, repeated', FORM_TYPE, "filled('', 'a&', '')"],
  ['distinct form fields', FORM_TYPE, "numbered('', (key) => key + '&', '')"],
  ['a form value of escapes', FORM_TYPE, "filled('a=', '%ff', '')"],
  ['empty parts', 'multipart/form-data; boundary=x', "filled('', '--x', '')"],
])('16 MB of %s is answered', async (_, type, body) => {
  expect((await runScript(sendOne('Express, parser last', type, body, false), SMALL_HEAP)).stdout).toBe('201\n');
});

test.each(['Express, parser last', 'Fastify', 'Hono, parser last'])(
  'on %s, 3 MB in one-byte chunks is answered',
  async (framework) => {
    const body = "filled('', '1\\r\\nx\\r\\n', '0\\r\\n\\r\\n', 18e6)";
    expect((await runScript(sendOne(framework, 'text/plain', body, true), SMALL_HEAP)).stdout).toBe('201\n');
  },
);

test.each([["'x'.repeat(100)"], ["'€'.repeat(100_000)"]])(
  'memoryStore refuses before results of %s fill the heap',
  async (result) => {
    const source = `import { createIdempotency, memoryStore } from 'secondwind/idempotency';
      const { run } = createIdempotency({ store: memoryStore(), onError() {} });
      try {
        for (let key = 0; key <= 1e6; key++) await run({ key: String(key), scope: 's' }, () => key + ${result});
      } catch (error) {
        console.log(error.message);
      }`;
    expect((await runScript(source, SMALL_HEAP)).stdout).toContain('memoryStore is full');
  },
);
