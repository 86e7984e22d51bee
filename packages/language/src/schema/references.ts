import { posix } from 'node:path';
import type { ResourceType } from '@trueup/shared/resources/resource-type';
import { normaliseName } from './check-resource.ts';

/** Spells an id in `after` or `notify` as its resource does, so `file:/etc//motd` finds `file:/etc/motd`. */
export function normaliseReference(text: string, types: ReadonlyMap<string, ResourceType>): string {
  const colon = text.indexOf(':');
  const type = colon < 0 ? undefined : types.get(text.slice(0, colon));
  if (type === undefined) return text;
  const name = text.slice(colon + 1);
  return `${type.type}:${normaliseName(type, name) ?? name}`;
}

/** The key in `Site.files` or `Site.templates` for what a site wrote. It may start with the folder's own name. */
export function contentPath(folder: 'files' | 'templates', text: string): string {
  const path = posix.normalize(text).replace(/\/$/, '');
  return path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;
}
