import { Buffer } from 'node:buffer';
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import type { Fields } from '../../classify/verdict.js';
import { fail } from '../../control/check.js';
import { sha256 } from '../digest.js';
import { IdempotencyError } from '../errors.js';
import { ByteCollector } from '../http/byte-collector.js';
import type { RequestBody } from '../http/payload/fingerprint.js';

const EMPTY = Buffer.alloc(0);

export const isUnread = (req: IncomingMessage): boolean =>
  !req.readableDidRead && !req.readableEnded && !req.readableFlowing;

/**
 * Reads the body, and leaves it in the stream for the application's own parser.
 * A stream cannot be refilled once it has ended, so the chunks are caught as Node pushes them in.
 */
export function peekBody(req: IncomingMessage, checkSize: (bytes: number) => void): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const buffered: Buffer = req.readableLength ? req.read() : EMPTY;
    if (req.complete) {
      req.unshift(buffered);
      checkSize(buffered.length);
      return resolve(buffered);
    }
    const { push } = req;
    const collector = new ByteCollector();
    collector.add(buffered);
    const onClose = (): void => reject(new IdempotencyError('handler-failed', 'the request was cut off'));
    const stop = (): void => {
      req.push = push;
      req.off('close', onClose);
    };
    req.push = (chunk: Buffer | string | null) => {
      if (chunk === null) {
        const body = collector.bytes();
        stop();
        resolve(body);
        req.push(body);
        return req.push(null);
      }
      collector.add(typeof chunk === 'string' ? Buffer.from(chunk) : chunk);
      try {
        checkSize(collector.size);
      } catch (error) {
        stop();
        reject(error);
        req.resume();
      }
      // An empty push ends the pending read, so that the stream asks its source for more.
      push.call(req, EMPTY);
      return true;
    };
    if (req.destroyed) onClose();
    req.on('close', onClose).read(0);
  });
}

/** A file that multer, formidable or express-fileupload has parsed. Its temporary path differs on each retry. */
async function fileIdentity(file: Fields): Promise<unknown> {
  const path = file.path ?? file.filepath ?? file.tempFilePath;
  const bytes = file.buffer ?? file.data;
  if (!path && !bytes) fail('cannot see the contents of an uploaded file: mount idempotent() before the upload parser');
  const hash = createHash('sha256');
  if (path) for await (const chunk of createReadStream(path)) hash.update(chunk);
  return [
    file.fieldname,
    file.originalname ?? file.originalFilename ?? file.name,
    file.mimetype,
    path ? hash.digest('hex') : sha256(bytes),
  ];
}

/** The body of a request that a parser has already read. */
export function parsedBody(
  headers: IncomingMessage['headers'],
  { body, file, files }: Fields,
): RequestBody | Promise<RequestBody> {
  const isEmpty = !headers['transfer-encoding'] && !Number(headers['content-length']);
  if (body === undefined && isEmpty) return EMPTY;
  if (body === undefined) fail('the request body was read but not kept: mount idempotent() before whatever reads it');
  if (!file && !files) return { parsed: body };
  return withUploads(body, { ...(file && { file }), ...(typeof files === 'object' && files) });
}

async function withUploads(body: unknown, fields: Record<string, Fields | Fields[]>): Promise<RequestBody> {
  const uploads = await Promise.all(
    Object.entries(fields).map(async ([name, list]) => [name, await Promise.all([list].flat().map(fileIdentity))]),
  );
  return { parsed: uploads.length ? [body, uploads] : body };
}
