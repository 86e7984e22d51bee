import { expect, test } from 'vitest';
import { parseDatabaseAddress } from './postgres-address.ts';
import { clientConfig } from './postgres-connect.ts';

const configsOf = (address: string) => parseDatabaseAddress(address).hosts.map(clientConfig);

test.each([
  [' postgres://kim:a,b@one/db\r\n', 'one:5432'],
  ['postgresql://kim:a@b@one:5433,[::1],two:6432/db?target_session_attrs=read-write', 'one:5433, [::1]:5432, two:6432'],
  ['postgres://kim@/db?host=/run/a,/run/b&port=1,2', '/run/a:1, /run/b:2'],
  ['postgres:///db?host=one,two&port=7', 'one:7, two:7'],
])('%j names its hosts', (address, places) => {
  expect(parseDatabaseAddress(address).name).toBe(`PostgreSQL at ${places}`);
});

test('each host gets the login and the settings', () => {
  const shared = { user: 'kim', password: 'a b,c', database: 'db', options: '-c search_path=x' };

  expect(configsOf('postgres://kim:a b,c@/db?host=/run/a,two&options=-c%20search_path%3Dx')).toMatchObject([
    { ...shared, host: '/run/a' },
    { ...shared, host: 'two' },
  ]);
});

test.each([
  ['postgres://one,two/db?target_session_attrs=standby', /must write/],
  ['postgres:///db?host=a,b,c&port=1,2', /2 ports for 3 hosts/],
  ['postgres://one,two:port/db', /not a PostgreSQL address/],
  ['postgres://one/db?ssl=require', /replace ssl with sslmode=verify-full/],
  ['host=one dbname=db', /not a PostgreSQL address/],
])('%j is refused', (address, cause) => {
  expect(() => parseDatabaseAddress(address)).toThrow(cause);
});

test.each([
  ['sslmode=prefer', true],
  ['sslmode=require', true],
  ['sslmode=verify-ca', true],
  ['ssl=true', true],
  ['sslrootcert=system', true],
  ['sslmode=require&uselibpqcompat=true', false],
  ['sslmode=no-verify', false],
  ['ssl=no-verify', false],
])('with %s, whether the certificate is verified is %s', (query, verifies) => {
  const [{ ssl }] = configsOf(`postgres://one/db?${query}`);

  expect(ssl).toEqual(verifies ? { secureContext: expect.anything() } : { rejectUnauthorized: false });
});
