/** One line of an authorized_keys file, as sshd(8) describes it. */
export interface KeyLine {
  options: string;
  /** The key in base64. It includes its own type, so it alone tells keys apart. */
  body: string;
  /** The type, the body and the comment. */
  key: string;
}

const keyPattern = /^(?:ssh|ecdsa|sk|rsa)-[\w@.-]+[ \t]+(AAAA[A-Za-z0-9+/]+={0,2})(?:[ \t][^\n]*)?$/;

/** Options end at the first blank outside quotes. Only a quote can be escaped. */
const optionsPattern = /^(?:\\"|\\(?!")|[^\s"\\]|"(?:\\"|\\(?!")|[^"\\\r\n])*")+/;

export function areKeyOptions(text: string): boolean {
  return optionsPattern.exec(text)?.[0] === text && /^[A-Za-z]/.test(text) && !text.includes('\0');
}

/** Such a line trusts what the key has signed, and doesn't let the key itself in. So it is a separate entry. */
export function isAuthority(options: string): boolean {
  const unquoted = options.replace(/"(?:\\"|[^"])*"/g, '');
  return unquoted.toLowerCase().split(',').includes('cert-authority');
}

/** Undefined for a comment, or anything else that is not a key. */
export function parseKeyLine(line: string): KeyLine | undefined {
  const text = line.trim();
  if (text.startsWith('#')) return undefined;
  const options = keyPattern.test(text) ? '' : (optionsPattern.exec(text)?.[0] ?? '');
  const key = text.slice(options.length).trimStart();
  const body = keyPattern.exec(key)?.[1];
  return body === undefined ? undefined : { options, body, key };
}
