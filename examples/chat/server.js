// A chat room. Its messages are kept in a file, so stop it and start it again while you type.
import { appendFileSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import express from 'express';
import { WebSocketServer } from 'ws';

const { PORT = 8080, CHAT_FILE = '.scratch/chat.jsonl' } = process.env;
const SHOWN_ON_JOINING = 1000;
const folder = (path) => express.static(fileURLToPath(new URL(path, import.meta.url)));

mkdirSync(dirname(CHAT_FILE), { recursive: true });
const lines = readFileSync(CHAT_FILE, { encoding: 'utf8', flag: 'a+' }).split('\n').filter(Boolean);
const keys = new Set(lines.map((line) => JSON.parse(line).key));

const app = express().use(folder('page')).use('/secondwind', folder('../../dist/esm'));
const server = app.listen(PORT, '127.0.0.1', (error) => {
  if (error) throw error;
  console.log(`Open http://127.0.0.1:${server.address().port}`);
});
const room = new WebSocketServer({ server, maxPayload: 16_384 });

function receive(socket, data) {
  const { key, text } = JSON.parse(data);
  if (typeof key !== 'string' || typeof text !== 'string') throw new TypeError('not a message');
  if (!keys.has(key)) {
    // The message and its key are one write, so a crash leaves both or neither.
    const line = JSON.stringify({ number: lines.length + 1, key, text });
    appendFileSync(CHAT_FILE, `${line}\n`);
    lines.push(line);
    keys.add(key);
    for (const member of room.clients) member.send(line);
  }
  socket.send(JSON.stringify({ acknowledged: key }));
}

room.on('connection', (socket, request) => {
  const seen = Number(new URL(request.url, 'http://localhost').searchParams.get('seen'));
  for (const line of lines.slice(seen || -SHOWN_ON_JOINING)) socket.send(line);
  socket.on('error', () => socket.terminate());
  socket.on('message', (data) => {
    try {
      receive(socket, data);
    } catch {
      socket.close(1011);
    }
  });
});
