import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';

const site = `data: { port: 80 }
policies:
  warm:
    target: all
    resources:
      - { type: directory, name: /app, mode: "0755" }
      - { type: file, name: /app/one, content: one, mode: "0644" }
      - type: file
        name: /app/two
        content: "{{ data.port }}"
      - { type: file, for_each: [a, b], name: "/app/{{ item }}", after: "file:/app/one" }
`;

/** Runs `trueup local` once under a temporary root, and keeps the bytecode. Without it, `local` only starts slower. */
export function warmCodeCache(): void {
  const root = mkdtempSync(path.join(tmpdir(), 'trueup-build-'));
  try {
    writeFileSync(`${root}/site.yaml`, site);
    const script = "require('./dist/code-cache.cjs').runAndSaveCache(require.resolve('./dist/local.cjs'))";
    const words = ['trueup', 'local', `${root}/site.yaml`, '--root', root];
    spawnSync(process.execPath, ['-e', script, ...words], { stdio: ['ignore', 'ignore', 'inherit'] });
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
