import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { build } from 'esbuild';

const source = 'packages/dashboard/src';

/** Each asset's name gets a digest of its content, so that browsers may keep it for ever. The page names them. */
export async function buildDashboard(folder: string): Promise<void> {
  const { metafile } = await build({
    entryPoints: { script: `${source}/main.tsx`, style: `${source}/styles/all.css`, icon: `${source}/icon.svg` },
    outdir: `${folder}/assets`,
    entryNames: '[name]-[hash]',
    assetNames: '[name]-[hash]',
    loader: { '.svg': 'copy', '.woff2': 'file' },
    format: 'esm',
    target: 'es2023',
    bundle: true,
    minify: true,
    metafile: true,
    logLevel: 'warning',
  });
  const assets = Object.keys(metafile.outputs).map((file) => path.basename(file));
  const page = readFileSync(`${source}/index.html`, 'utf8').replace(/(?<=\/assets\/)(\w+)\.\w+/g, (written, name) => {
    const built = assets.find((asset) => asset.startsWith(`${name}-`));
    if (!built) throw new Error(`index.html names ${written}, which was not built.`);
    return built;
  });
  writeFileSync(`${folder}/index.html`, page);
  copyFileSync('node_modules/@fontsource-variable/inter/LICENSE', `${folder}/assets/inter-license.txt`);
}
