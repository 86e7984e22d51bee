import { expect, test } from 'vitest';
import { serviceProvider } from '../../providers/services/service.ts';
import { sysctlProvider } from '../../providers/sysctl.ts';
import { resource } from '../engine.fixture.ts';
import { Lane, Step } from './step.ts';
import { areAliases } from './step-index.ts';

const stepOf = (provider, name: string) =>
  new Step(
    new Lane('default', 'app'),
    resource(provider.type, name, {}),
    { version: 1, enforce: true, custom: undefined },
    () => provider,
  );

test.each([
  [serviceProvider, 'nginx', 'nginx.service', 'nginx.socket'],
  [sysctlProvider, 'net.ipv4.ip_forward', 'net/ipv4/ip_forward', 'net.ipv6.ip_forward'],
])('a name that is only respelt is the same thing (%#)', (provider, name, respelt, other) => {
  const answers = [respelt, other].map((each) => areAliases(stepOf(provider, name), stepOf(provider, each)));
  expect(answers).toEqual([true, false]);
});
