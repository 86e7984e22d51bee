import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { codeOf } from '@trueup/shared/errors';
import type { FastifyInstance, FastifyReply } from 'fastify';

/** The build puts it beside the bundle that this code runs from. */
const folder = new URL('dashboard/', import.meta.url);

const mediaTypes: Record<string, string> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.txt': 'text/plain; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.woff2': 'font/woff2',
};

/** Nothing inline and nothing from elsewhere. Trusted Types with no policy leave no way to turn text into markup. */
const contentSecurityPolicy = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'font', 'connect'].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

// There is no Strict-Transport-Security: it binds every port of the name, and a new CA would lock browsers out.
const securityHeaders = {
  'content-security-policy': contentSecurityPolicy,
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'permissions-policy': 'camera=(), geolocation=(), microphone=()',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
};

async function sendFile(reply: FastifyReply, name: string, caching: string): Promise<FastifyReply> {
  const type = mediaTypes[path.extname(name)];
  const bytes = await readFile(new URL(name, folder)).catch((error: unknown) => {
    if (codeOf(error) !== 'ENOENT') throw error;
  });
  if (!bytes || !type) return notFound(reply);
  return reply.headers({ ...securityHeaders, 'content-type': type, 'cache-control': caching }).send(bytes);
}

function notFound(reply: FastifyReply): FastifyReply {
  reply.callNotFound();
  return reply;
}

/** The dashboard's files contain no data, so they need no token. */
export function addDashboardRoutes(app: FastifyInstance): void {
  app.get('/', (_request, reply) => sendFile(reply, 'index.html', 'no-cache'));

  // An asset's name contains a digest of its content.
  app.get<{ Params: { '*': string } }>('/assets/*', async ({ params: { '*': name } }, reply) =>
    /^[\w-]{1,100}\.\w{1,10}$/.test(name)
      ? sendFile(reply, `assets/${name}`, 'max-age=31536000, immutable')
      : notFound(reply),
  );

  // Only a browser gets the page at a view's address. For a program, a misspelt /healthz must not look healthy.
  app.get('/*', async ({ url, headers }, reply) => {
    const isView = headers.accept?.includes('text/html') && !/^\/+(api|agent)([/?]|$)/.test(url);
    return isView ? sendFile(reply.header('vary', 'accept'), 'index.html', 'no-cache') : notFound(reply);
  });
}
