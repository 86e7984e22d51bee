/** The namespaces that a caller is limited to. Undefined stands for all. */
export type Scope = string[] | undefined;
