// Each part of systeminformation is loaded only when its fact is asked for.
import { existsSync } from 'node:fs';
import { machine } from 'node:os';
import type { Facts } from '@trueup/shared/facts/fact-schema';
import { compareText } from '@trueup/shared/json';

/** The parts are CommonJS. In a bundle that is split into chunks, their exports come only as `default`. */
const exportsOf = <Part extends object>(part: Part): Part => (part as { default?: Part }).default ?? part;

export async function readMemory(): Promise<Facts['memory']> {
  const { total, swaptotal } = await exportsOf(await import('systeminformation/linux/mem')).mem();
  return { total, swap: swaptotal };
}

export async function readCpu(): Promise<Facts['cpu']> {
  const cpu = await exportsOf(await import('systeminformation/linux/cpu')).cpu();
  return {
    architecture: machine(),
    vendor: cpu.manufacturer,
    model: cpu.brand,
    count: cpu.cores,
    cores: cpu.physicalCores,
    sockets: cpu.processors,
  };
}

export async function readDisks(): Promise<Facts['disks']> {
  const devices = await exportsOf(await import('systeminformation/linux/block-devices')).blockDevices();
  return devices
    .filter(({ type, name, size }) => type === 'disk' && Number(size) > 0 && !/^z?ram/.test(name))
    .map(({ name, size, model, physical }) => ({ name, size: Number(size), model, rotational: physical === 'HDD' }))
    .sort((a, b) => compareText(a.name, b.name));
}

const containerMarks = ['/.dockerenv', '/run/.containerenv', '/run/systemd/container'];

export async function readVirtualisation(): Promise<Facts['virtualisation']> {
  const { virtual, virtualHost } = await exportsOf(await import('systeminformation/linux/system')).system();
  return {
    virtual: virtual === true,
    hypervisor: String(virtualHost ?? '').toLowerCase(),
    container: containerMarks.some((mark) => existsSync(mark)),
  };
}
