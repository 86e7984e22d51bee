import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { roleOf, type SiteFile, type SiteFiles } from '@trueup/shared/site/site-files';
import { quote } from '@trueup/shared/site/wording';
import type { FastifyRequest } from 'fastify';
import { extract } from 'tar-stream';

/** Room for the headers and padding of a tar file, too. */
export const uploadBytes = limits.siteBytes + limits.siteFiles * 2048;

const invalid = (message: string): TrueupError => new TrueupError('invalid-request', message);

/** `tar cf - site` puts everything in one folder, and `files/` and `templates/` must be at the top. */
function withoutWrapper(files: Map<string, SiteFile>): Map<string, SiteFile> {
  const paths = [...files.keys()];
  const wrapper = `${paths[0]?.split('/')[0]}/`;
  const wraps =
    paths.every((path) => path.startsWith(wrapper)) && paths.some((path) => /^[^/]+\/(files|templates)\//.test(path));
  return wraps ? new Map([...files].map(([path, file]) => [path.slice(wrapper.length), file])) : files;
}

async function untar(archive: Buffer): Promise<SiteFiles> {
  const files = new Map<string, SiteFile>();
  const entries = extract();
  Readable.from([archive]).pipe(entries);
  const pathOf = (name: string): string =>
    name
      .split('/')
      .filter((part) => part !== '' && part !== '.')
      .join('/');
  for await (const entry of entries) {
    const { name, type, linkname, mode = 0 } = entry.header;
    const bytes = await buffer(entry);
    const path = pathOf(name);
    if (path.split('/').includes('..')) throw invalid(`${quote(name)} in the tar file lies outside the site.`);
    if (type === 'directory' || /(^|\/)\./.test(path)) continue;
    const file =
      type === 'link'
        ? files.get(pathOf(linkname ?? ''))
        : type === 'file' && { bytes, executable: (mode & 0o111) !== 0 };
    if (!file) throw invalid(`${quote(name)} in the tar file is not a regular file. Pack the site with "tar -h".`);
    if (files.set(path, file).size > limits.siteFiles)
      throw new TrueupError('too-large', `A site can have ${limits.siteFiles} files at most.`);
  }
  return new Map([...withoutWrapper(files)].filter(([path]) => roleOf(path) !== 'ignored'));
}

/** The site that a request carries. */
export async function siteIn({ body, headers }: FastifyRequest): Promise<SiteFiles> {
  const type = headers['content-type']?.split(';')[0]?.trim().toLowerCase() ?? '';
  if (!Buffer.isBuffer(body) || body.length === 0)
    throw invalid('Send a site as the body, or name a plan with "?plan=ID".');
  const oneFile = /^(?:application|text)\/(?:x-)?(yaml|json)$/.exec(type)?.[1];
  if (oneFile) return new Map([[`site.${oneFile}`, { bytes: body, executable: false }]]);
  if (!/^application\/(x-tar|gzip)$/.test(type)) {
    throw new TrueupError(
      'unsupported-media-type',
      'Send one file as application/yaml, or a folder as application/x-tar.',
    );
  }
  try {
    const isGzip = body[0] === 0x1f && body[1] === 0x8b;
    return await untar(isGzip ? await promisify(gunzip)(body, { maxOutputLength: uploadBytes }) : body);
  } catch (error) {
    throw error instanceof TrueupError ? error : invalid(`The body can't be read as a tar file: ${messageOf(error)}`);
  }
}
