import { retry, TransientError } from 'secondwind';

const FOREVER = { maxAttempts: Infinity, maxDelayMs: 5000, timeoutMs: 5000 };

/** A WebSocket that reconnects with jitter, and resends each message under its key until it is acknowledged. */
export function connect({ onMessage, onStatus }) {
  let seen = 0;
  let socket;
  let awaited;
  let outbox = Promise.resolve();

  function receive({ data }) {
    const message = JSON.parse(data);
    if (message.acknowledged && message.acknowledged === awaited?.key) awaited.resolve();
    if (!(message.number > seen)) return;
    seen = message.number;
    onMessage(message);
  }

  const open = ({ signal }) =>
    new Promise((resolve, reject) => {
      const opening = new WebSocket(`ws://${location.host}/?seen=${seen}`);
      signal.addEventListener('abort', () => opening.close());
      opening.onmessage = receive;
      opening.onclose = () => reject(new TransientError('could not connect'));
      opening.onopen = () => resolve(opening);
    });

  async function stayConnected() {
    for (let wasLost = false; ; wasLost = true) {
      // Every page loses the server at once, so even the first try after that waits its random turn.
      const reopen = (context) =>
        wasLost && context.attempt === 1 ? Promise.reject(new TransientError()) : open(context);
      socket = await retry(reopen, FOREVER);
      onStatus('Connected');
      await new Promise((resolve) => socket.addEventListener('close', resolve));
      awaited?.reject(new TransientError('the connection was lost'));
      onStatus('Reconnecting…');
    }
  }

  const sendOnce = (text, { idempotencyKey: key, signal }) =>
    new Promise((resolve, reject) => {
      if (socket?.readyState !== WebSocket.OPEN) throw new TransientError('not connected');
      awaited = { key, resolve, reject };
      // Silence may be all that there is to see of a dead connection.
      signal.addEventListener('abort', () => socket.close());
      socket.send(JSON.stringify({ key, text }));
    });

  stayConnected();
  return function send(text) {
    // One at a time, to keep their order.
    outbox = outbox.then(() => retry((context) => sendOnce(text, context), FOREVER));
    return outbox;
  };
}
