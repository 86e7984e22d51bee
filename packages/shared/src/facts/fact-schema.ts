// The one description of the facts. The agent's readers are typed by it, and a site's templates are checked against it.
import Type, { type Static, type TObject, type TProperties } from 'typebox';
import { osFamilies } from './os-families.ts';

/** What is known of a text fact beyond its type. */
export interface FactHints {
  /** It is a version, so comparing it as text gives the wrong order. */
  'x-version'?: boolean;
  /** Its usual values. A value that is nearly one of these is reported as a typo. */
  'x-usual'?: string[];
  /** Maps a name that people often write, in lower case, to the value that the fact really has on such a host. */
  'x-spelt'?: Record<string, string>;
}

const closed = <Keys extends TProperties>(keys: Keys): TObject<Keys> =>
  Type.Object(keys, { additionalProperties: false });
const hinted = (hints: FactHints) => Type.String({ ...hints });
const asThemselves = (...values: string[]) => Object.fromEntries(values.map((value) => [value, value]));

const [text, number, flag] = [Type.String(), Type.Number(), Type.Boolean()];
const texts = Type.Array(text);
const version = hinted({ 'x-version': true });
const architecture = hinted({ 'x-usual': ['x86_64'], 'x-spelt': { amd64: 'x86_64', x64: 'x86_64', arm64: 'aarch64' } });

const family = hinted({
  'x-usual': Object.keys(osFamilies),
  'x-spelt': {
    ...Object.fromEntries(Object.entries(osFamilies).flatMap(([name, ids]) => ids.map((id) => [id, name]))),
    ...asThemselves('alpine', 'arch', 'gentoo'),
    rocky: 'redhat',
    almalinux: 'redhat',
    amazon: 'redhat',
    amzn: 'redhat',
    ol: 'redhat',
    archlinux: 'arch',
  },
});

const osName = hinted({
  'x-spelt': {
    ...asThemselves(...Object.values(osFamilies).flat(), 'rocky', 'almalinux', 'alpine', 'arch', 'gentoo'),
    redhat: 'rhel',
    amazon: 'amzn',
    archlinux: 'arch',
  },
});

export const Facts = closed({
  hostname: text,
  os: closed({ family, name: osName, version, major: number, codename: text, description: text }),
  kernel: closed({ release: version, build: text, architecture }),
  memory: closed({ total: number, swap: number }),
  network: closed({
    interface: Type.Optional(text),
    ipv4: Type.Optional(text),
    ipv6: Type.Optional(text),
    interfaces: Type.Record(Type.String(), closed({ mac: text, ipv4: texts, ipv6: texts, cidrs: texts })),
  }),
  cpu: closed({ architecture, vendor: text, model: text, count: number, cores: number, sockets: number }),
  disks: Type.Array(closed({ name: text, size: number, model: text, rotational: flag })),
  virtualisation: closed({
    virtual: flag,
    hypervisor: hinted({ 'x-spelt': asThemselves('kvm', 'qemu', 'vmware', 'xen', 'virtualbox', 'hyper-v') }),
    container: flag,
  }),
  custom: Type.Record(Type.String(), Type.Unknown()),
});

export type Facts = Static<typeof Facts>;
