// Someone else's webhook endpoint: rate-limited, flaky, and deduplicating by Idempotency-Key.
import express from 'express';
import { idempotent } from 'secondwind/express';
import { memoryStore } from 'secondwind/idempotency';

const LIMIT_A_SECOND = 60;

export function createReceiver(onApplied) {
  const faults = { limited: 0, failed: 0, dropped: 0 };
  let second = 0;
  let used = 0;

  function misbehave(_req, res, next) {
    const now = Math.floor(Date.now() / 1000);
    if (now !== second) [second, used] = [now, 0];
    if (++used > LIMIT_A_SECOND) {
      faults.limited++;
      res.set('Retry-After', '1').sendStatus(429);
    } else if (Math.random() < 0.15) {
      faults.failed++;
      res.sendStatus(503);
    } else next();
  }

  const app = express().use(misbehave, express.json(), idempotent({ store: memoryStore(), scope: () => 'sender' }));
  app.post('/hook', (req, res) => {
    onApplied(req.body.id);
    // The worst case for a sender: it worked, and the answer is lost.
    if (Math.random() < 0.1) {
      faults.dropped++;
      req.socket.destroy();
    }
    res.sendStatus(204);
  });
  return { app, faults };
}
