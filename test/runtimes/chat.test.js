import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { times } from '../support/helpers.js';
import { freePort, startProcess } from '../support/services.js';
import { launchChromium } from './chromium.js';

test('the chat example loses and doubles no message across a restart', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'chat-'));
  const env = { ...process.env, PORT: await freePort(), CHAT_FILE: join(folder, 'chat.jsonl') };
  const start = () => startProcess(process.execPath, ['examples/chat/server.js'], /http:\S+/, { env });
  let server = await start();
  const browser = await launchChromium();
  onTestFinished(() => Promise.all([browser.close(), server.stop()]).then(() => rmSync(folder, { recursive: true })));
  const [writer, reader] = [await browser.newPage(), await browser.newPage()];

  // The server stores message 9, and nothing that it says from then on reaches the writer.
  const sent = [];
  let isDeaf = false;
  await writer.routeWebSocket(/./, (page) => {
    const upstream = page.connectToServer();
    upstream.onMessage((data) => isDeaf || page.send(data));
    page.onMessage((data) => {
      if (sent.push(JSON.parse(data).text) === 10) isDeaf = true;
      upstream.send(data);
    });
  });
  for (const page of [writer, reader]) await page.goto(server.match[0]);

  const texts = times(30, (index) => `<b>${index}</b>`);
  async function type(from, to) {
    for (const text of texts.slice(from, to))
      await writer.fill('input', text).then(() => writer.press('input', 'Enter'));
  }
  await type(0, 15);
  await expect.poll(() => readFileSync(env.CHAT_FILE, 'utf8'), { timeout: 20_000 }).toContain(texts[9]);
  await server.stop('SIGKILL');
  isDeaf = false;
  await type(15, 25);
  server = await start();
  await type(25, 30);

  for (const page of [writer, reader]) {
    await expect.poll(() => page.locator('#messages li').allInnerTexts(), { timeout: 30_000 }).toEqual(texts);
  }
  expect(sent.filter((text) => text === texts[9]).length).toBeGreaterThan(1);
});
