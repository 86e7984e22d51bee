import { readFile } from 'node:fs/promises';
import path from 'node:path';
import type { Facts } from '@trueup/shared/facts/fact-schema';
import { osFamilies } from '@trueup/shared/facts/os-families';

function fieldsOf(text: string): Map<string, string> {
  return new Map(
    [...text.matchAll(/^(\w+)=(["']?)(.*)\2\s*$/gm)].map(([, key = '', , value = '']) => [
      key,
      value.replace(/\\(["$`\\])/g, '$1'),
    ]),
  );
}

/** From the text of os-release(5). systeminformation leaves out ID and ID_LIKE, which give the family. */
export function osFacts(osRelease: string): Facts['os'] {
  const fields = fieldsOf(osRelease);
  const name = fields.get('ID') || 'linux';
  const lineage = [name, ...(fields.get('ID_LIKE') ?? '').split(' ').filter(Boolean)];
  const known = Object.entries(osFamilies).find(([, members]) => lineage.some((id) => members.includes(id)));
  const version = fields.get('VERSION_ID') ?? '';
  return {
    family: known?.[0] ?? lineage.at(-1) ?? name,
    name,
    version,
    major: Number.parseInt(version, 10) || 0,
    codename: fields.get('VERSION_CODENAME') ?? '',
    description: fields.get('PRETTY_NAME') ?? 'Linux',
  };
}

/** A root that has no os-release of its own has the machine's. */
export async function readOs(root: string): Promise<Facts['os']> {
  for (const folder of new Set([root, '/'])) {
    for (const file of ['etc/os-release', 'usr/lib/os-release']) {
      const text = await readFile(path.join(folder, file), 'utf8').catch(() => undefined);
      if (text !== undefined) return osFacts(text);
    }
  }
  return osFacts('');
}
