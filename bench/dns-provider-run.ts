// Times the dns_record provider alone, in a process as cold as that of `trueup local`. bench/dns.ts starts it.
import { json } from 'node:stream/consumers';
import { type DriveRequest, drive } from '@trueup/agent/providers/contract/drive';
import { standaloneContext } from '@trueup/agent/providers/contract/standalone-context';
import { createDnsRecordProvider } from '@trueup/agent/providers/dns/dns-record';

export interface ProviderRun {
  ms: number;
  cpuMs: number;
  changed: number;
  errors: string[];
}

const batches = (await json(process.stdin)) as DriveRequest['resources'][];
const provider = createDnsRecordProvider();
const context = standaloneContext({ root: '/', stateDir: '/nonexistent' });

const [started, cpuBefore] = [performance.now(), process.cpuUsage()];
const outcomes = [];
for (const resources of batches) {
  outcomes.push(await drive(provider, context, { type: 'dns_record', mode: 'enforce', resources }));
}
const { user, system } = process.cpuUsage(cpuBefore);
const result: ProviderRun = {
  ms: performance.now() - started,
  cpuMs: (user + system) / 1000,
  changed: outcomes.flat().filter(({ action }) => action).length,
  errors: outcomes.flat().flatMap(({ error }) => error ?? []),
};
console.log(JSON.stringify(result));
