import { connect } from './connection.js';

const form = document.querySelector('form');

function addLine(list, text) {
  const line = Object.assign(document.createElement('li'), { textContent: text });
  document.getElementById(list).append(line);
  return line;
}

const send = connect({
  onMessage: ({ text }) => addLine('messages', text),
  onStatus: (text) => document.getElementById('status').replaceChildren(text),
});

form.addEventListener('submit', async (event) => {
  event.preventDefault();
  const text = form.elements.text.value;
  const line = addLine('outbox', text);
  form.reset();
  await send(text);
  line.remove();
});
