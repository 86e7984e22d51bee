// The numbers of RFC 1035, RFC 2136 and RFC 8945.

export const typeCodes = {
  A: 1,
  NS: 2,
  CNAME: 5,
  SOA: 6,
  PTR: 12,
  MX: 15,
  TXT: 16,
  AAAA: 28,
  SRV: 33,
  TSIG: 250,
  AXFR: 252,
} as const;

export const classCodes = { IN: 1, ANY: 255 } as const;

export const flagBits = { reply: 0x8000, opcode: 0x7800, authoritative: 0x400, truncated: 0x200, recurse: 0x100 };
export const updateOpcode = 5 << 11;

export const rcodeNames = [
  'NOERROR',
  'FORMERR',
  'SERVFAIL',
  'NXDOMAIN',
  'NOTIMP',
  'REFUSED',
  'YXDOMAIN',
  'YXRRSET',
  'NXRRSET',
  'NOTAUTH',
  'NOTZONE',
];

export const headerBytes = 12;
/** Type, class, TTL and data length. */
export const recordFieldBytes = 10;
export const longestMessage = 0xffff;
/** The two bits that mark a pointer to an earlier name. The other 14 are its offset. */
export const pointerMark = 0xc000;
export const farthestPointer = 0x3fff;

/** Where the header counts each section. An update uses them for zone, prerequisites, updates and additional data. */
export const countOffsets = { question: 4, answer: 6, authority: 8, additional: 10 } as const;
