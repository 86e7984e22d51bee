import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { readSite } from '@trueup/cli/sites/read-site';
import { parseDocument } from 'yaml';
import { temporaryFolder } from '../support/temporary-folder.ts';

export const exampleFolder = (name: string) => path.resolve(import.meta.dirname, '../../examples', name);

/** A copy of an example with other values in its settings.yaml, by dotted path. Nothing else in it differs. */
export function copyOfExample(name: string, settings: Record<string, unknown>) {
  const folder = temporaryFolder();
  cpSync(exampleFolder(name), folder, { recursive: true });
  const file = path.join(folder, 'settings.yaml');
  const document = parseDocument(readFileSync(file, 'utf8'));
  for (const [key, value] of Object.entries(settings)) {
    if (!document.hasIn(key.split('.'))) throw new Error(`The example has no setting ${key}.`);
    document.setIn(key.split('.'), document.createNode(value));
  }
  writeFileSync(file, document.toString());
  return folder;
}

/** As the operator's `apply` takes it. */
export async function contentsOf(folder: string) {
  return new Map(
    [...(await readSite(folder))].map(([name, file]) => [name, file.bytes ?? readFileSync(file.realPath)]),
  );
}
