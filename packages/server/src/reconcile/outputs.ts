import type { Output } from '@trueup/shared/api/changes';
import type { Core } from '../core.ts';
import { CompilePass } from './compile-pass.ts';
import { Waits } from './waits.ts';

/** Those of the last completed revision, for the fleet as it is now. */
export async function listOutputs(core: Core, namespace: string): Promise<Output[]> {
  const { revision: number } = await core.store.namespaces.get(namespace);
  if (number === 0) return [];
  const pass = await CompilePass.begin(core);
  const revision = await pass.revision(namespace, number);
  const waits = new Waits(pass);
  const outputs: Output[] = [];
  for (const { name, waitsFor, value, error } of await core.sites.with(revision, (site) =>
    core.sites.compiler.outputs(site),
  )) {
    const unmet = (await Promise.all(waitsFor.map((each) => waits.unmet(revision, each)))).find((each) => each);
    if (unmet) outputs.push({ name, status: 'waiting', message: unmet.reason });
    else
      outputs.push(error === undefined ? { name, status: 'ready', value } : { name, status: 'failed', message: error });
  }
  return outputs;
}
