import { fileURLToPath } from 'node:url';

/** A file of the checkout or the installed package. This code runs from a bundle that lies directly in dist/. */
export function installedFile(relativePath: string): string {
  return fileURLToPath(new URL(`../${relativePath}`, import.meta.url));
}
