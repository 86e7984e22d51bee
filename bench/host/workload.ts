// The work of every one-host benchmark: small files in folders of 50, one resource each.
import { readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';

export interface ManagedFile {
  path: string;
  content: string;
}

export interface Workload {
  /** Parents first. */
  folders: string[];
  files: ManagedFile[];
}

export const fileMode = '0640';
export const folderMode = '0755';
const filesPerFolder = 50;
const fileBytes = 200;

export function workloadUnder(top: string, count: number): Workload {
  const folderOf = (index: number): string => `${top}/d${index}`;
  return {
    folders: [top, ...Array.from({ length: Math.ceil(count / filesPerFolder) }, (_, index) => folderOf(index))],
    files: Array.from({ length: count }, (_, index) => ({
      path: `${folderOf(Math.floor(index / filesPerFolder))}/f${index}.conf`,
      content: `option_${index} = `.padEnd(fileBytes, 'x'),
    })),
  };
}

export function siteFor({ folders, files }: Workload): string {
  const resources = [
    ...folders.map((name) => `{ type: directory, name: ${name}, mode: "${folderMode}" }`),
    ...files.map(({ path, content }) => `{ type: file, name: ${path}, content: "${content}", mode: "${fileMode}" }`),
  ];
  return `policies:\n  files:\n    target: all\n    resources:\n${resources.map((each) => `      - ${each}\n`).join('')}`;
}

/** The edit that is hardest to notice: the size stays, and the modification time is put back. */
export function tamperWith({ path, content }: ManagedFile): void {
  const { atimeMs, mtimeMs } = statSync(path);
  writeFileSync(path, content.toUpperCase());
  utimesSync(path, atimeMs / 1000, mtimeMs / 1000);
}

export function isAsDeclared({ path, content }: ManagedFile): boolean {
  const mode = statSync(path, { throwIfNoEntry: false })?.mode ?? 0;
  return (mode & 0o7777) === Number.parseInt(fileMode, 8) && readFileSync(path, 'utf8') === content;
}

export function checkFiles(files: ManagedFile[], tool: string): void {
  const wrong = files.find((file) => !isAsDeclared(file));
  if (wrong) throw new Error(`${tool} left ${wrong.path} other than declared.`);
}
