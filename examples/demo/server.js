import { once } from 'node:events';
import { createServer } from 'node:http';

/** A loopback payments API. `fault({ elapsedMs, count })` says what goes wrong with each request. */
export async function startServer(fault) {
  const seen = { requests: 0, duplicates: 0 };
  const charged = new Set();
  const keys = new Set();
  let startedAt;

  const server = createServer((req, res) => {
    startedAt ??= performance.now();
    const problem = fault({ elapsedMs: performance.now() - startedAt, count: ++seen.requests });
    if (problem === 'down') return res.writeHead(503).end();
    if (problem === 'limited') return res.writeHead(429, { 'Retry-After': '1' }).end();
    const key = req.headers['idempotency-key'];
    if (req.method === 'POST' && !keys.has(key)) {
      if (charged.has(req.url)) seen.duplicates++;
      charged.add(req.url);
      if (key) keys.add(key);
    }
    if (problem === 'dropped') req.socket.destroy();
    else res.end('ok');
  });

  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    seen,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
