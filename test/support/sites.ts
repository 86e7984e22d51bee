import { buffer } from 'node:stream/consumers';
import { pack } from 'tar-stream';

/** YAML text, a site as an object, or a folder made with `folder`. */
export type Site = string | object;

export const file = (name: string, content: string, rest = {}) => ({ type: 'file', name, content, ...rest });

export const policy = (resources: object[], rest = {}) => ({ target: 'all', resources, ...rest });

export const reverting = (resources: object[], rest = {}) => policy(resources, { on_remove: 'revert', ...rest });

/** A site of one policy for all hosts. */
export const siteOf = (...resources: object[]) => ({ policies: { app: { target: 'all', resources } } });

export const folder = (files: Record<string, string | Uint8Array>) => new Map(Object.entries(files));

export async function uploadOf(site: Site): Promise<[body: string | Buffer, headers: Record<string, string>]> {
  if (!(site instanceof Map)) {
    return [typeof site === 'string' ? site : JSON.stringify(site, null, 1), { 'content-type': 'application/yaml' }];
  }
  const tar = pack();
  for (const [name, content] of site) tar.entry({ name }, Buffer.from(content));
  tar.finalize();
  return [await buffer(tar), { 'content-type': 'application/x-tar' }];
}
