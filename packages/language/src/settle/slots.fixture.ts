import { sha256 } from '@trueup/shared/digest';
import { PolicyIndex } from './policy-index.ts';
import type { Rendering, Slot } from './slots.ts';

/** A policy of files. `{ a: 'x' }` is the file /a with the content x. */
export function rendering(revision: number, files: Record<string, string>, namespace = 'default'): Rendering {
  const resources = Object.entries(files).map(([name, content]) => ({
    id: `file:/${name}`,
    type: 'file',
    name: `/${name}`,
    spec: { state: 'present', content },
  }));
  const body = JSON.stringify({ namespace, name: 'any', enforce: true, blobs: [], resources });
  return { revision, index: new PolicyIndex(sha256(body), body), secrets: [] };
}

export function slotOf(policy: string, fields: Partial<Slot> = {}): Slot {
  return { namespace: 'default', policy, linked: [], ...fields };
}
