import { promisify } from 'node:util';
import grpc from '@grpc/grpc-js';
import { onTestFinished } from 'vitest';

const method = (name, responseStream = false) => ({
  path: `/shop.Orders/${name}`,
  requestStream: false,
  responseStream,
  requestSerialize: Buffer.from,
  responseSerialize: Buffer.from,
  requestDeserialize: String,
  responseDeserialize: String,
});
const SERVICE = { Get: method('Get'), Pay: method('Pay'), Watch: method('Watch', true) };
const Client = grpc.makeGenericClientConstructor(SERVICE, 'Orders');

export const metadataOf = (fields = {}) => {
  const metadata = new grpc.Metadata();
  for (const [name, value] of Object.entries(fields)) metadata.set(name, value);
  return metadata;
};

export function grpcClient(port, options) {
  const client = new Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
    ...options,
  });
  onTestFinished(() => client.close());
  const send = (name, metadata, callOptions = {}) =>
    promisify(client[name]).call(client, 'ask', metadataOf(metadata), callOptions);
  return { client, send };
}

/** Gives each call the next of `answers`, and the last from then on: a status code, `[code, trailers]`, `'hang'` or a handler. */
export async function serveGrpc(...answers) {
  const calls = [];
  function unary(call, reply) {
    const answer = answers[Math.min(calls.push(call), answers.length) - 1];
    if (typeof answer === 'function') return answer(call, reply);
    const [code, trailers] = [answer].flat();
    if (answer !== 'hang') reply(code ? { code, details: 'no', metadata: metadataOf(trailers) } : null, 'answer');
  }
  const server = new grpc.Server();
  server.addService(SERVICE, {
    Get: unary,
    Pay: unary,
    Watch: (call) => calls.push(call) && call.write('one', () => call.emit('error', { code: 14 })),
  });
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', grpc.ServerCredentials.createInsecure());
  onTestFinished(() => server.forceShutdown());
  return { port, calls, server };
}
