import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** Starts a server on a free loopback port, and closes it when the test ends. */
export async function listen(server, scheme = 'http') {
  const sockets = new Set();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    for (const socket of sockets) socket.destroy();
    return new Promise((resolve) => server.close(resolve));
  };
  onTestFinished(close);
  const { port } = server.address();
  return { url: `${scheme}://127.0.0.1:${port}`, port, sockets, close, server };
}

/**
 * A server that gives each request the next of `answers`, and the last one from then on.
 * An answer is a status, `[status, headers, body]`, `'drop'`, `'hang'` or a handler.
 */
export async function serve(...answers) {
  const requests = [];
  const server = createServer(async (req, res) => {
    const body = await buffer(req).catch(() => undefined);
    if (!body) return;
    const request = {
      method: req.method,
      url: req.url,
      headers: req.headers,
      socket: req.socket,
      body,
      at: performance.now(),
    };
    const answer = answers[Math.min(requests.push(request), answers.length) - 1];
    if (typeof answer === 'function') answer(req, res, request);
    else if (answer === 'drop') req.socket.destroy();
    else if (answer !== 'hang') {
      const [status, headers, text = `body ${status}`] = [answer].flat();
      res.writeHead(status, headers).end(text);
    }
  });
  return { ...(await listen(server)), requests };
}

/** The address of a loopback server that has just closed. */
export async function closedUrl() {
  const { url, close } = await listen(createServer());
  await close();
  return url;
}
