import { readFile } from 'node:fs/promises';
import { SocketAddress } from 'node:net';
import { type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import type { Facts } from '@trueup/shared/facts/fact-schema';
import { compareText } from '@trueup/shared/json';

export interface NetworkState {
  interfaces: NodeJS.Dict<NetworkInterfaceInfo[]>;
  /** The texts of /proc/net/route, ipv6_route and if_inet6. */
  routes: string;
  routes6: string;
  addresses6: string;
}

/** These interfaces come and go with containers and guests, so they are left out. */
const ephemeralInterfaces = /^(veth|cali|lxc|vnet|tap|azv)/;
const temporaryFlag = 0x01;

const rowsOf = (table: string): string[][] => table.split('\n').map((line) => line.trim().split(/\s+/));

/** The interfaces that have a default route, the cheapest first. */
function defaultInterfaces({ routes, routes6 }: NetworkState): string[] {
  const byMetric = (column: number, radix: number) => (a: string[], b: string[]) =>
    Number.parseInt(a[column] ?? '', radix) - Number.parseInt(b[column] ?? '', radix);
  const four = rowsOf(routes).filter((row) => row[1] === '00000000' && row[7] === '00000000');
  const six = rowsOf(routes6).filter((row) => row[1] === '00');
  return [
    ...four.sort(byMetric(6, 10)).map((row) => row[0] ?? ''),
    ...six.sort(byMetric(5, 16)).map((row) => row[9] ?? ''),
  ];
}

/** IPv6 privacy addresses change daily, so they are left out. */
function temporaryAddresses(addresses6: string): Set<string> {
  return new Set(
    rowsOf(addresses6)
      .filter((row) => Number.parseInt(row[4] ?? '', 16) & temporaryFlag)
      .map(([hex = '']) => new SocketAddress({ family: 'ipv6', address: hex.replace(/.{4}(?!$)/g, '$&:') }).address),
  );
}

export function networkFacts(state: NetworkState): Facts['network'] {
  const temporary = temporaryAddresses(state.addresses6);
  const defaults = defaultInterfaces(state);
  const interfaces = Object.entries(state.interfaces)
    .filter(([name]) => defaults.includes(name) || !ephemeralInterfaces.test(name))
    .map(([name, all = []]) => ({
      name,
      mac: all[0]?.mac ?? '',
      stable: all.filter((one) => !one.internal && !one.scopeid && !temporary.has(one.address)),
    }))
    .filter(({ stable }) => stable.length > 0)
    .sort((a, b) => compareText(a.name, b.name));
  const preferred = [...defaults.flatMap((name) => interfaces.filter((one) => one.name === name)), ...interfaces];
  const of = (family: string, addresses: NetworkInterfaceInfo[]): NetworkInterfaceInfo[] =>
    addresses.filter((one) => one.family === family);
  const addresses = preferred.flatMap(({ stable }) => stable);
  const [ipv4] = of('IPv4', addresses);
  const [ipv6] = of('IPv6', addresses);
  return {
    ...(preferred[0] && { interface: preferred[0].name }),
    ...(ipv4 && { ipv4: ipv4.address }),
    ...(ipv6 && { ipv6: ipv6.address }),
    interfaces: Object.fromEntries(
      interfaces.map(({ name, mac, stable }) => [
        name,
        {
          mac,
          ipv4: of('IPv4', stable).map(({ address }) => address),
          ipv6: of('IPv6', stable).map(({ address }) => address),
          cidrs: stable.flatMap(({ cidr }) => cidr ?? []),
        },
      ]),
    ),
  };
}

/** This starts no process, so it can run often. systeminformation starts several for each interface. */
export async function readNetwork(): Promise<Facts['network']> {
  const table = (name: string): Promise<string> => readFile(`/proc/net/${name}`, 'utf8').catch(() => '');
  const [routes, routes6, addresses6] = await Promise.all([table('route'), table('ipv6_route'), table('if_inet6')]);
  return networkFacts({ interfaces: networkInterfaces(), routes, routes6, addresses6 });
}
