import type { FastifyInstance, FastifyPluginCallback } from 'fastify';

/** A plugin whose hooks apply to the scope that registers it, as `fastify-plugin` would make. */
export const openPlugin = (addHooks: (app: FastifyInstance) => void): FastifyPluginCallback =>
  Object.assign(
    (app: FastifyInstance, _options: unknown, done: () => void) => {
      addHooks(app);
      done();
    },
    { [Symbol.for('skip-override')]: true },
  );
