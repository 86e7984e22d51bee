import { messageOf, TrueupError } from '@trueup/shared/errors';
import { groupBy } from '@trueup/shared/group-by';
import { limits } from '@trueup/shared/limits';
import { callMethod, systemBus } from '../../host/dbus.ts';
import { inChunks } from '../../host/paced.ts';
import { outputOf } from '../../host/process/command.ts';
import { runTool } from '../common/run-tool.ts';
import type { ProviderContext } from '../provider.ts';
import { type Entry, hasEntry, type Zone } from './firewalld-entries.ts';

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
    this.#defaultZone ??= this.#call<string>(rootObject, '', 'getDefaultZone');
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
    const reading = this.#zones.get(name) ?? this.#read(name);
    this.#zones.set(name, reading);
    return reading;
  }

  /** A list at a time: the calls for all of a zone's settings differ between firewalld's versions, and these don't. */
  async #read(zone: string): Promise<Zone> {
    const isRuntime = this.name === 'runtime';
    const object = isRuntime
      ? rootObject
      : await this.#call<string>(`${rootObject}/config`, '.config', 'getZoneByName', zone);
    const list = <Item>(member: string): Promise<Item[]> =>
      isRuntime ? this.#call(object, '.zone', member, zone) : this.#call(object, '.config.zone', member);
    return {
      port: new Set((await list<string[]>('getPorts')).map((port) => port.join('/'))),
      service: new Set(await list<string>('getServices')),
      'rich-rule': new Set(await list<string>('getRichRules')),
    };
  }

  /** As in firewalld.dbus(5). firewall-cmd takes far longer to start than a call does. */
  async #call<Reply>(path: string, face: string, member: string, argument?: string): Promise<Reply> {
    const call = { destination: busName, path, iface: busName + face, member, argument };
    try {
      const [reply] = await callMethod(systemBus, call, {
        timeoutMs: limits.systemToolMs,
        signal: this.context.signal,
      });
      return reply as Reply;
    } catch (error) {
      throw new TrueupError('firewalld-failed', `firewalld's ${this.name} rules can't be read: ${messageOf(error)}`);
    }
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
