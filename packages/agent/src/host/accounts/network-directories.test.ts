import { expect, test } from 'vitest';
import { networkSources, sssdDomains } from './network-directories.ts';

test.each([
  ['passwd: files systemd\ngroup: files ldap', '', []],
  ['#passwd: nis\npasswd:\tsss [ NOTFOUND = return ] files ldap # winbind', '', ['sss', 'ldap']],
  ['passwd: compat', 'root:x:0:0:::\n', []],
  ['passwd: compat', 'root:x:0:0:::\n+::::::\n', ['nis']],
  ['passwd_compat: ldap\npasswd: compat', '+@staff\n', ['ldap']],
])('the network sources of %j with the file %j', (nsswitch, file, expected) => {
  expect(networkSources(nsswitch, 'passwd', file)).toEqual(expected);
});

test('the domains of sssd are those that are listed or enabled, unless they are its own files', () => {
  const configuration = `[sssd]
domains = listed, off , local
[domain/listed]
[domain/off]
enabled = False
[domain/local]
id_provider = files
[domain/unused]
[domain/on.example]
enabled=true`;

  expect(sssdDomains(configuration)).toEqual(['listed', 'on.example']);
});
