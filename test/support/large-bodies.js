import { times } from './helpers.js';

const JSON_TYPE = 'application/json';
const items = (count) =>
  times(count, (index) => `{"n":${index}.0,"id":9007199254740993${index},"é\\u0041":["]}\\",",{}]}`);
const members = times(40_000, (index) => `"${index % 3 ? (index * 7919) % 30_011 : `k${index}`}" : ${index}`);

/** Requests that are too large to parse at once, and one with an odd key. Their version 1 records are pinned. */
export const LARGE_REQUESTS = {
  array: { type: JSON_TYPE, body: ` [ ${items(10_000).join(' ,\n')} ] ` },
  nested: {
    type: JSON_TYPE,
    body: `{"z":[1,[${items(6000)}],2],"a":{"b":[${items(6000)}]},"z2":"${'x'.repeat(3e5)}"}`,
  },
  'numbered and repeated keys': { type: JSON_TYPE, body: `{${members}}` },
  'a reserved key': { type: JSON_TYPE, body: `{${members},"$type":"Date"}` },
  'a trailing comma': { type: JSON_TYPE, body: `[${items(10_000)},]` },
  form: {
    type: 'application/x-www-form-urlencoded',
    body: `?${times(60_000, (index) => `f%C3%a9${index % 977}=a+b%26=${index}é&${index % 2 ? '' : 'flag'}`).join('&')}`,
  },
  multipart: { type: 'multipart/form-data; boundary=x', body: `${'--x\r\né part\r\n'.repeat(30_000)}--x--` },
  'clé, 1': { type: 'text/plain', body: 'a key that new requests may not have' },
};
