// How a run-once command is remembered. An agent goes by this, and so does a server that renames the agent's host.

/** The texts whose digests name it. The second has no namespace: older agents remembered commands so. */
export const onceKeys = (namespace: string, id: string, text: string): [string, string] => [
  `${namespace} ${id}\0${text}`,
  `${id}\0${text}`,
];
