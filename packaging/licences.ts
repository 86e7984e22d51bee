// What is bundled must travel with its licence.
import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import path from 'node:path';

const section = (name: string, text: string): string => `===== ${name}\n\n${text}\n`;

function licenceIn(folder: string): string | undefined {
  const name = existsSync(folder) && readdirSync(folder).find((file) => /^(licen[cs]e|copyright)/i.test(file));
  return name ? readFileSync(path.join(folder, name), 'utf8') : undefined;
}

export function ownLicence(): string {
  return section('Trueup', readFileSync(path.resolve(import.meta.dirname, '../LICENSE'), 'utf8'));
}

export function nodeLicence(): string {
  const prefix = path.resolve(realpathSync(process.execPath), '../..');
  const text = licenceIn(`${prefix}/share/doc/nodejs`) ?? licenceIn(`${prefix}/share/doc/node`) ?? licenceIn(prefix);
  return section('Node.js', text ?? `https://github.com/nodejs/node/blob/${process.version}/LICENSE`);
}

/** Of every library that these packages depend on, at any depth. */
export function libraryLicences(packages: string[]): string {
  const project = path.resolve(import.meta.dirname, '..');
  const texts = new Map<string, string>();
  const visit = (folder: string): void => {
    const manifest = readFileSync(path.join(folder, 'package.json'), 'utf8');
    const { dependencies = {} } = JSON.parse(manifest) as { dependencies?: object };
    for (const name of Object.keys(dependencies).filter((one) => !texts.has(one))) {
      const found = [folder, project].map((at) => path.join(at, 'node_modules', name)).find(existsSync);
      if (!found) continue;
      texts.set(name, licenceIn(found) ?? 'See its package.json.');
      visit(found);
    }
  };
  for (const folder of packages) visit(folder);
  return [...texts].map(([name, text]) => section(name, text)).join('\n');
}
