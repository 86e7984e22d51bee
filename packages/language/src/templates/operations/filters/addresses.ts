import type { Json } from '@trueup/shared/json';
import ipaddr from 'ipaddr.js';
import { asNumber, asText, toText, wholeNumber } from '../../values/data.ts';
import { type Operation, type Operations, takes } from '../operation.ts';

/** An address, with the prefix length of its network if one was written. */
class Address {
  constructor(
    readonly number: bigint,
    readonly bits: number,
    readonly written?: number,
  ) {}

  get prefix(): number {
    return this.written ?? this.bits;
  }

  get size(): bigint {
    return 1n << BigInt(this.bits - this.prefix);
  }

  get network(): bigint {
    return this.number - (this.number % this.size);
  }

  /** The network's first and last address are not for hosts, unless it has no others. */
  get reserved(): bigint {
    return this.size > 2n ? 1n : 0n;
  }

  bytes(number = this.number): number[] {
    if (number < 0n || number >> BigInt(this.bits) > 0n) throw new Error('The result is not an address.');
    return [...Buffer.from(number.toString(16).padStart(this.bits / 4, '0'), 'hex')];
  }

  text(number = this.number): string {
    return ipaddr.fromByteArray(this.bytes(number)).toString();
  }

  contains(other: Address): boolean {
    return (
      other.bits === this.bits && other.prefix >= this.prefix && other.number / this.size === this.number / this.size
    );
  }

  /** Negative indexes count from the end. */
  nth(index: number): string | false {
    const offset = BigInt(index) + (index < 0 ? this.size : 0n);
    return offset >= 0n && offset < this.size && this.text(this.network + offset);
  }
}

function readAddress(value: Json | undefined): Address | undefined {
  const [host = '', mask, extra] = toText(value).split('/');
  if (extra !== undefined || !(ipaddr.IPv4.isValidFourPartDecimal(host) || ipaddr.IPv6.isValid(host))) return undefined;
  const bytes = Buffer.from(ipaddr.parse(host).toByteArray());
  const [number, bits] = [BigInt(`0x${bytes.toString('hex')}`), bytes.length * 8];
  if (mask === undefined) return new Address(number, bits);
  const dotted = ipaddr.IPv4.isValidFourPartDecimal(mask) ? ipaddr.IPv4.parse(mask).prefixLengthFromSubnetMask() : null;
  const prefix = /^\d+$/.test(mask) ? Number(mask) : dotted;
  return prefix === null || prefix > bits ? undefined : new Address(number, bits, prefix);
}

function asAddress(value: Json | undefined): Address {
  const address = readAddress(value);
  if (!address) throw new Error(`"${toText(value)}" is not an address.`);
  return address;
}

const rangeOf = (address: Address): string => ipaddr.parse(address.text()).range();
const asWritten = (address: Address): string =>
  address.written === undefined ? address.text() : `${address.text()}/${address.prefix}`;
const cidr = (address: Address): string => `${address.text(address.network)}/${address.prefix}`;
const withPrefix = (address: Address): string => `${address.text()}/${address.prefix}`;
const isNetwork = (address: Address): boolean => address.reserved > 0n && address.number === address.network;
const inRange =
  (...ranges: string[]) =>
  (address: Address): Json =>
    ranges.includes(rangeOf(address)) && asWritten(address);

const queries = new Map(
  Object.entries<(address: Address) => Json>({
    '': asWritten,
    address: (address) => address.text(),
    host: (address) => !isNetwork(address) && withPrefix(address),
    'address/prefix': (address) => !isNetwork(address) && withPrefix(address),
    net: (address) => isNetwork(address) && cidr(address),
    network: (address) => address.text(address.network),
    subnet: cidr,
    cidr: withPrefix,
    'network/prefix': cidr,
    prefix: (address) => address.prefix,
    netmask: (address) => address.text((1n << BigInt(address.bits)) - address.size),
    hostmask: (address) => address.text(address.size - 1n),
    broadcast: (address) => address.reserved > 0n && address.nth(-1),
    size: (address) => wholeNumber(address.size),
    first_usable: (address) => address.text(address.network + address.reserved),
    last_usable: (address) => address.text(address.network + address.size - 1n - address.reserved),
    int: (address) => wholeNumber(address.number),
    version: (address) => (address.bits === 32 ? 4 : 6),
    private: inRange('private', 'uniqueLocal'),
    public: inRange('unicast'),
    loopback: inRange('loopback'),
    revdns: (address) =>
      address.bits === 32
        ? `${address.bytes().reverse().join('.')}.in-addr.arpa.`
        : `${[...Buffer.from(address.bytes()).toString('hex')].reverse().join('.')}.ip6.arpa.`,
  }),
);

function answer(address: Address, query: string): Json {
  const named = queries.get(query);
  if (named) return named(address);
  if (/^-?\d+$/.test(query)) {
    const nth = address.nth(Number(query));
    return nth && `${nth}/${address.prefix}`;
  }
  const network = readAddress(query);
  if (!network) throw new Error(`It has no query "${query}". It has: ${[...queries.keys()].slice(1).join(', ')}.`);
  return network.contains(address) && asWritten(address);
}

/** As in Ansible: what is no address gives false, or is dropped from a list. */
const addressQuery = (bits?: number): Operation =>
  takes('query', (value, query) => {
    const ask = (item: Json): Json => {
      const address = readAddress(item);
      return address !== undefined && address.bits === (bits ?? address.bits) && answer(address, toText(query));
    };
    return Array.isArray(value) ? value.map(ask).filter((found) => found !== false) : ask(value);
  });

function subnet(value: Json, prefix?: Json, index?: Json): Json {
  const whole = asAddress(value);
  if (prefix === undefined) return cidr(whole);
  if (asNumber(prefix) < 0 || asNumber(prefix) > whole.bits) throw new Error(`/${prefix} is not a prefix length.`);
  const part = new Address(whole.number, whole.bits, asNumber(prefix));
  if (part.size > whole.size) return cidr(part);
  const count = whole.size / part.size;
  if (index === undefined) return wholeNumber(count);
  const position = BigInt(asNumber(index)) + (asNumber(index) < 0 ? count : 0n);
  return position >= 0n && position < count && `${whole.text(whole.network + position * part.size)}/${prefix}`;
}

export const addressFilters: Operations = {
  ipaddr: addressQuery(),
  ipv4: addressQuery(32),
  ipv6: addressQuery(128),
  ipmath: takes('amount', (value, amount) => asAddress(value).text(asAddress(value).number + BigInt(asNumber(amount)))),
  nthhost: takes('index', (value, index) => asAddress(value).nth(Number(asText(index)))),
  ipsubnet: takes('prefix index', subnet),
  network_in_network: takes('other', (value, other) => asAddress(value).contains(asAddress(other))),
  ipwrap: takes('', (value) => {
    const wrap = (item: Json): Json =>
      readAddress(item)?.bits === 128 ? toText(item).replace(/^[^/]*/, '[$&]') : item;
    return Array.isArray(value) ? value.map(wrap) : wrap(value);
  }),
};
