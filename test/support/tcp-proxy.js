import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** One connection through the proxy, and the ways in which a network can break it. */
class Link {
  #client;
  #server;
  #isSilent = false;
  #losesAnswer = false;

  constructor(client, server, shouldPass) {
    this.#client = client;
    this.#server = server;
    client.on('data', (bytes) => this.#isSilent || (shouldPass(bytes, this) && server.write(bytes)));
    server.on('data', (bytes) => this.#isSilent || (this.#losesAnswer ? this.cut() : client.write(bytes)));
    client.on('error', () => {}).on('close', () => this.#isSilent || server.end());
    server.on('error', () => {}).on('close', () => this.#isSilent || client.end());
  }

  cut() {
    this.#client.destroy();
    this.#server.destroy();
  }

  /** Nothing passes any more, and neither end learns that the other has closed. */
  silence() {
    this.#isSilent = true;
  }

  /** Delivers `bytes`, and cuts the connection when the server answers. */
  loseAnswerTo(bytes) {
    this.#losesAnswer = true;
    this.#server.write(bytes);
  }

  /** Cuts only the client's end. Gives a function that delivers `bytes`, and resolves once the server has answered. */
  holdBack(bytes) {
    this.silence();
    this.#client.destroy();
    return () => {
      this.#server.write(bytes);
      return once(this.#server, 'data');
    };
  }
}

/** Stands between clients and the loopback server at `url`. Its own `url` differs only in the port. */
export async function startProxy(url) {
  const target = new URL(url);
  const links = [];
  let trap;
  function shouldPass(bytes, link) {
    if (!trap?.pattern.test(bytes.toString('latin1'))) return true;
    trap.spring(link, bytes);
    trap = undefined;
    return false;
  }
  const listener = createServer({ noDelay: true }, (client) => {
    links.push(new Link(client, connect({ host: '127.0.0.1', port: Number(target.port), noDelay: true }), shouldPass));
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');

  function cut() {
    for (const link of links.splice(0)) link.cut();
  }
  return {
    url: Object.assign(new URL(url), { port: listener.address().port }).href,
    /** Cuts the connections that are open now. New ones work. */
    cut,
    /** Silences the connections that are open now. New ones work. */
    silence() {
      for (const link of links) link.silence();
    },
    /** The next bytes from a client that match go to `fault(link, bytes)` instead of the server. Gives its result. */
    intercept: (pattern, fault) =>
      new Promise((resolve) => {
        trap = { pattern, spring: (link, bytes) => resolve(fault(link, bytes)) };
      }),
    stop() {
      listener.close();
      cut();
    },
  };
}
