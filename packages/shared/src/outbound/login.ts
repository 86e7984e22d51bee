/** The bytes of a name or password from a URL. A `%` that starts no escape stands for itself. */
export function unescaped(text: string): Buffer {
  const parts = text.split(/%([0-9a-f]{2})/i);
  return Buffer.concat(parts.map((part, at) => Buffer.from(part, at % 2 === 1 ? 'hex' : 'utf8')));
}

/** The value of an Authorization header for the login in a URL, if it has one. */
export function basicLogin({ username, password }: Pick<URL, 'username' | 'password'>): string | undefined {
  if (username === '' && password === '') return undefined;
  return `Basic ${unescaped(`${username}:${password}`).toString('base64')}`;
}

/** Without login and query, which may be secret. */
export function displayUrl(url: string | URL): string {
  return String(url)
    .replace(/^(\w+:\/\/)[^/]*@/, '$1')
    .replace(/[?#].*/s, '');
}
