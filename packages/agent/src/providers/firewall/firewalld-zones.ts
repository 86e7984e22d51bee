import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { inChunks } from '../../host/paced.ts';
import { outputOf } from '../../host/process/command.ts';
import { runTool, toolOutput } from '../common/run-tool.ts';
import type { ProviderContext } from '../provider.ts';
import { type Entry, hasEntry, type Zone, type ZoneSettings, zoneFrom } from './firewalld-entries.ts';

const busName = 'org.fedoraproject.FirewallD1';
const rootObject = '/org/fedoraproject/FirewallD1';

/** The rules in force or those for the next start. Both are changed, since a reload would drop Docker's rules. */
export class Configuration {
  readonly #zones = new Map<string, Promise<Zone>>();
  #defaultZone: Promise<string> | undefined;

  constructor(
    readonly name: 'runtime' | 'permanent',
    private readonly context: ProviderContext,
  ) {}

  defaultZone(): Promise<string> {
    this.#defaultZone ??= this.#call<string>('', '', 'getDefaultZone');
    return this.#defaultZone;
  }

  async filter(entries: Entry[], present: boolean): Promise<Entry[]> {
    const kept: Entry[] = [];
    for (const entry of entries) if (hasEntry(await this.#zone(entry.zone), entry) === present) kept.push(entry);
    return kept;
  }

  async portsOf(zones: string[]): Promise<Entry[]> {
    const ports: Entry[] = [];
    for (const zone of new Set(zones)) {
      for (const value of (await this.#zone(zone)).port) ports.push({ zone, kind: 'port', value });
    }
    return ports;
  }

  /** Gives what firewall-cmd said. Its exit status is 0 if any one entry worked, so only listing tells the outcome. */
  async change(verb: 'add' | 'remove', entries: Entry[]): Promise<string[]> {
    const calls = groupBy(entries, ({ zone, kind }) => `${zone} ${kind}`);
    const said: string[] = [];
    for (const call of [...calls.values()].flatMap((each) => inChunks(each, limits.namesPerTool))) {
      const options = new Set(call.map(({ kind, value }) => `--${verb}-${kind}=${value}`));
      said.push(...outputOf(await runTool(this.context, this.#command(call[0]?.zone, [...options]))).split('\n'));
      this.#zones.clear();
    }
    return said.filter((line) => !/^success$|ALREADY_ENABLED|NOT_ENABLED/.test(line));
  }

  #zone(name: string): Promise<Zone> {
    const reading = this.#zones.get(name) ?? this.#settings(name).then(zoneFrom);
    this.#zones.set(name, reading);
    return reading;
  }

  async #settings(zone: string): Promise<ZoneSettings> {
    if (this.name === 'runtime') return this.#call('', '.zone', 'getZoneSettings2', 's', zone);
    const object = await this.#call<string>('/config', '.config', 'getZoneByName', 's', zone);
    return this.#call(object.slice(rootObject.length), '.config.zone', 'getSettings2');
  }

  /** As in firewalld.dbus(5). firewall-cmd takes more than ten times as long to start. */
  async #call<Reply>(object: string, face: string, ...method: string[]): Promise<Reply> {
    const busctl = [
      'busctl',
      '--json=short',
      '--timeout=300',
      'call',
      '--',
      busName,
      rootObject + object,
      busName + face,
    ];
    return JSON.parse(await toolOutput(this.context, [...busctl, ...method])).data[0];
  }

  #command(zone: string | undefined, options: string[]): string[] {
    return [
      'firewall-cmd',
      ...(this.name === 'permanent' ? ['--permanent'] : []),
      ...(zone ? [`--zone=${zone}`] : []),
      ...options,
    ];
  }
}
