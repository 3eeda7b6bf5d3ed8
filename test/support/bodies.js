function form() {
  const data = new FormData();
  data.set('file', new Blob([new Uint8Array([0, 255])]), 'pay');
  return data;
}

/** Bodies that every HTTP client can resend, as `[name, make, change]`. `change` spoils one that has been handed over. */
export const BODIES = [
  ['a string', () => 'pay'],
  ['a Buffer', () => Buffer.from('pay'), (body) => body.fill(0)],
  ['an ArrayBuffer', () => new TextEncoder().encode('pay').buffer, (body) => new Uint8Array(body).fill(0)],
  ['a Blob', () => new Blob(['pay'], { type: 'text/x' })],
  ['FormData', form, (body) => body.set('extra', '1')],
];
