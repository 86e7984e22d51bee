const kB = 1024;
const MB = 1024 * kB;

/** Every queue, buffer and input has its limit here. docs/limits.md is made from this file's comments. */
export const limits = {
  // Sites

  /** Bytes in one site, all files together. */
  siteBytes: 512 * MB,
  /** Files in one site. */
  siteFiles: 50_000,
  /** Bytes of YAML and JSON in one site. */
  siteYamlBytes: 16 * MB,
  /** Keys and values in one site, with every alias written out. Each 64 characters of text count as one more. */
  siteValues: 1_000_000,
  /** Lines in one YAML file. */
  siteFileLines: 1_000_000,
  /** Levels of nesting in a site's YAML, its folders and its groups. */
  siteDepth: 64,
  /** Host names that one range stands for. */
  rangeNames: 100_000,
  /** Globs that one pattern with both a range and a wildcard stands for. */
  rangeGlobs: 1000,
  /** Host names that all the ranges of a site stand for. */
  siteRangeNames: 1_000_000,
  /** Errors, and warnings, listed for one site. */
  siteProblems: 200,
  /** Hosts in an imported Ansible inventory. */
  importedHosts: 100_000,

  // Runs and tasks

  /** Characters that a run keeps of a host's standard output, and of its standard error: the head and the tail. */
  runOutputChars: 64 * kB,
  /** Steps in one task, with every `for_each` written out. */
  taskSteps: 1000,
  /** Characters of all the parameters of one run, as JSON. */
  taskParamsChars: 64 * kB,
  /** Levels of lists and maps in one parameter of a run. */
  taskParamNesting: 16,
  /** Instructions that a parameter's `pattern` compiles to. Matching takes at most this much work for each character. */
  patternInstructions: 2000,
  /** Milliseconds after its time at which a schedule still starts its run, as after an outage. Later, it is skipped. */
  scheduleLateMs: 3_600_000,
  /** Runs that one host has taken, and whose results are not stored yet. Further ones wait. */
  runsPerHost: 16,
  /** Characters that a run keeps of one host's steps' messages and diffs together. Later steps have only a status. */
  runDetailChars: 256 * kB,
  /** How long past a run's expiry a host remembers that it has run it, in case the servers' clocks differ. */
  pastRunMarginMs: 3_600_000,
  /** Runs that are open at one time. */
  openRuns: 1000,
  /** Open runs of one task, at which a runner can start no other. So it can't use up those of everyone else. */
  openRunsForRunners: 50,
  /** Characters of a run's target with its command or parameters. */
  runRequestChars: 64 * kB,
  /** Milliseconds after which any run expires. It is also the longest timeout, and the longest wait for offline hosts. */
  runMs: 30 * 24 * 3_600_000,
  /** Milliseconds that a run stays open beyond what its waits and timeouts add up to. */
  runSlackMs: 3_600_000,
  /** Milliseconds that a host has to begin, once it has been given its order. */
  runStartMs: 600_000,
  /** Milliseconds past its timeout that a run waits for a host's result, before that host is `unknown`. */
  runResultGraceMs: 60_000,
  /** Milliseconds that a run gives hosts to connect again, after a restart or an outage of a server or the store. */
  runReconnectMs: 90_000,
  /** Milliseconds that a run waits for a host that went offline after the run had started. */
  runLapseMs: 15_000,
  /** Characters of output in one page of a run's hosts. */
  runPageChars: 4 * MB,

  // Templates and compiling

  /** Bytes of a text file that travels inside its policy. Larger ones travel by digest. */
  inlineFileBytes: 64 * kB,
  /** Bytes of one rendered policy. */
  renderedPolicyBytes: 48 * MB,
  /** Resources in one rendered policy. */
  policyResources: 100_000,
  /** Items in one `for_each`. */
  forEachItems: 50_000,
  /** Modules inside modules. */
  moduleNesting: 16,
  /** Brackets inside brackets in one expression. */
  templateNesting: 16,
  /** Words and signs in one tag of a template. */
  templateTagTokens: 2000,
  /** Statements inside statements in one template. */
  templateStatementNesting: 150,
  /** Steps in one render: statements, rounds of loops, calls, and names or chains of filters that are read. */
  templateSteps: 5_000_000,
  /** Levels of nesting while a template runs. An `if` counts as 1, a loop or a filter as 3, and a macro's call as 7. */
  templateDepth: 2800,
  /** Characters that one template gives. */
  templateOutputChars: 16 * MB,
  /** Items of one `range()`. */
  templateRangeItems: 100_000,
  /** Levels of nesting in a value that a template makes. */
  templateValueDepth: 1000,
  /** Bytes of one value that a template makes. A character counts as 1, and an item of a list or a map as 16. */
  templateValueBytes: 256 * MB,
  /** Bytes of all the values that one render has at a time. */
  templateMemoryBytes: 512 * MB,
  /** Bytes of values that the operators and filters of one render work through. A slow one, such as `sort`, counts more. */
  templateWorkBytes: 16 * 1024 * MB,
  /** Milliseconds for the server to render one policy for one host. */
  policyRenderMs: 10_000,
  /** Milliseconds for the server to read a site, and for any other one job of its compile worker. */
  compileJobMs: 120_000,
  /** Hosts on which a policy may run out of time or memory, before it gets a fifth of the time on the others. */
  runawayHostsAtFullTime: 2,
  /** Hosts on which a policy may run out of time or memory, before it fails on every host without being tried. */
  runawayHosts: 16,
  /** Milliseconds until a policy that ran out of time or memory is tried again. */
  runawayRetryMs: 600_000,
  /** Results of `fleet()` that the compiler remembers for one revision. */
  fleetViews: 1024,
  /** Forms of one rendered policy that the compiler remembers, where they differ in what their references reach. */
  linkedVariants: 8,
  /** Bytes of heap for the server's compile worker. */
  compileHeapBytes: 2048 * MB,
  /** The server's heap, divided by this, is the room for what a site renders to on one host. Past it, the largest policy fails. */
  compileResultShare: 8,
  /** Bytes that the hosts of one batch render to, if the room for one host isn't less. Past it, the batch is split. */
  renderedBatchBytes: 128 * MB,
  /** Bytes of results that the compiler remembers. */
  compileMemoBytes: 64 * MB,

  // Staged inputs

  /** Renders of a policy that are spent on finding which hosts, labels and facts made it fail. */
  causeRenders: 256,
  /** Those renders times the hosts of the namespace, so a large fleet gets fewer. */
  causeHostsRendered: 500_000,
  /** Hosts that are named as the cause of a failure, and labels and facts named for each. The rest are counted. */
  namedCauses: 5,
  /** Operators and runs that keep one host draining. Past it, the oldest but one is forgotten. */
  drainHolders: 20,
  /** Readers that are named as what a drain waits for. */
  namedDrainReaders: 10,
  /** What is kept of why a drain waits for one reader. */
  drainMessageChars: 300,
  /** Revisions of one policy that are tried, to see whether a reader that is behind depends on a drain. */
  drainReadRevisions: 4,
  /** Failures of one policy that are kept back and cured apart. The next one merges them. */
  inputFailures: 16,
  /** Failures of a namespace that stay kept back from older revisions after a newer one has completed. The oldest go. */
  supersededInputFailures: 16,

  // Protocol

  /** Bytes in one message from an agent. */
  agentMessageBytes: 8 * MB,
  /** Bytes in one message from the server. */
  serverMessageBytes: 128 * MB,
  /** Operations in one checkpoint. The rest follow in the next. */
  operationsPerCheckpoint: 1000,
  /** Resources that aren't converged, listed by name for one policy. The rest are counted. */
  resourcesPerPolicyReport: 2000,
  /** Characters of one diff. */
  diffChars: 16 * kB,
  /** Characters of one message about a resource, command output included. */
  messageChars: 8 * kB,
  /** Bytes of one host's facts. */
  factsBytes: 256 * kB,
  /** Levels of lists and maps in facts and store values. */
  valueDepth: 32,
  /** Characters of one store value. */
  storeValueChars: 64 * kB,
  /** Bytes of the server's answer to an enrolment. */
  enrolReplyBytes: MB,
  /** Downloads of the agent's tarball that a server serves at once. The bootstrap line tries again. */
  bootstrapDownloads: 128,
  /** Previews that an agent runs or keeps waiting. It refuses more. */
  previewsPerAgent: 16,
  /** Files in a host's folder of custom facts. */
  customFactFiles: 200,
  /** Bytes of one custom fact's file, or of its program's output. */
  customFactBytes: 64 * kB,
  /** Milliseconds that one custom fact's program may run. */
  customFactMs: 20_000,
  /** Installed packages that a host reports. */
  reportedPackages: 20_000,
  /** Pending updates that a host lists. It counts them all. */
  reportedUpdates: 100,
  /** Characters of the name or a version of a pending update. */
  updateWordChars: 128,
  /** Characters of the reason why a host needs a reboot, or doesn't know its updates. */
  updateReasonChars: 1000,
  /** Holds on one resource, or on the whole host. Those of the server and those of the host count apart. */
  holdsOnOneThing: 50,
  /** Holds on resources that can be set on a host itself. */
  holdsOnHost: 100,
  /** Holds on one host's resources that can be set on the server. */
  holdsOnServer: 1000,
  /** Milliseconds that a pause or a resume waits for a connected host to take it. */
  holdDeliveryMs: 3000,
  /** Milliseconds that a starting agent waits for its catalog, before it enforces the one that it has. */
  firstPullMs: 8000,
  /** Characters of the reason for a hold that is set on a host itself. */
  holdReasonChars: 1000,
  /** Bytes of one request to a running agent from a command on its host. */
  controlRequestBytes: 64 * kB,

  // Access

  /** API tokens that have not expired. */
  apiTokens: 10_000,
  /** Namespaces of one fleet. */
  namespaces: 1000,
  /** Grants of one namespace. */
  grants: 50,
  /** Secrets of one namespace. */
  secrets: 2000,
  /** Characters of one secret. */
  secretChars: 128 * kB,
  /** Characters of a request's query or body that the audit keeps. Of a longer one it keeps the length. */
  auditDetailChars: 8 * kB,
  /** Failed logins or enrolments from one address, or forbidden writes of one token. Past it, the answer is 429. */
  refusalsPerMinute: 100,
  /** Failed logins from all addresses together. */
  failedLoginsPerMinute: 600,
  /** Hosts that one join token can enrol, unless it names its own number. */
  joinTokenUses: 50_000,
  /** Hosts that one request can name for removal. */
  removedHosts: 1000,
  /** Periods between outages that the server remembers. A host's absence before the oldest of them doesn't count. */
  uptimeSpans: 1000,
  /** Connections that have shown no credential. Past it, the address that has most loses its oldest. */
  unauthenticatedSockets: 25_000,
  /** Milliseconds for such a connection to finish its TLS handshake and send a whole request. */
  unauthenticatedMs: 60_000,
  /** Requests that such a connection may have open. */
  unauthenticatedRequests: 8,
  /** Milliseconds for a request with a valid token to arrive whole. */
  uploadMs: 30 * 60_000,
  /** Milliseconds that a client may be silent in the middle of its request, or leave a reply or a download unread. */
  stalledClientMs: 60_000,
  /** Sites that one server receives at a time. */
  uploads: 32,
  /** Sites that one server receives at a time with one token. */
  tokenUploads: 16,
  /** Bytes of one file that an upload keeps in memory. A larger one waits on disk. */
  uploadedFileMemoryBytes: MB,
  /** Bytes of such files that one upload keeps in memory while it arrives. The rest wait on disk too. */
  uploadMemoryBytes: 8 * MB,
  /** Bytes that an upload leaves free on the disk of the data folder. */
  uploadReserveBytes: 16 * MB,
  /** Event streams that one server has open. */
  eventStreams: 1000,
  /** Event streams that one server has open for one token. */
  tokenEventStreams: 250,
  /** Bytes of events after which a page of a stream ends. At most two pages wait for a client. */
  eventPageBytes: 64 * kB,
  /** Milliseconds that a client may leave its event stream unread. */
  unreadEventsMs: 15_000,
  /** Authorities whose fingerprints a hello or a reply names. The fleet's own come first. */
  namedAuthorities: 8,
  /** Connections that one host may make. */
  hostConnectionsPerMinute: 120,
  /** Messages that one host may send. */
  hostMessagesPerMinute: 6000,
  /** Bytes that one host may send, fetch as policies, or make the server read of its record. */
  hostBytesPerMinute: 256 * MB,
  /** Policy reports, operations and events that one host may have stored. Setting a store value counts 100 times. */
  hostRowsPerMinute: 200_000,
  /** Bytes of checkpoints and refusals that one host may send. They become operations and events in the store. */
  hostStoredBytesPerDay: 2048 * MB,
  /** Files that one host may download at a time. */
  hostDownloads: 16,
  /** Pieces of files, of 1 MB each, that a server has in memory for all downloads. Past it, they take turns. */
  downloadPieces: 512,
  /** Lists and maps inside each other in a message from an agent, or in a request to the API. */
  messageNesting: 100,
  /** Bytes of one host's list of packages. */
  packagesBytes: 4 * MB,
  /** Characters of one host's stored report. Past it, policies keep only their status. */
  storedReportChars: 2 * MB,
  /** Policies that such a shortened report keeps. */
  reportedPolicies: 5000,
  /** Run-once commands of one host that the server remembers. */
  storedCommands: 20_000,
  /** Bytes of all the store values of one host. */
  storeBytes: 8 * MB,
  /** Addresses, tokens or hosts for which one rate is kept. Past it, the longest idle are forgotten. */
  rateLimitedPeers: 100_000,

  // Outgoing connections

  /** Milliseconds to connect, with a proxy's answer and TLS, where no other limit is named. */
  connectMs: 30_000,
  /** Milliseconds for one of a name's addresses to answer, before the next is tried. The last has the rest of the time. */
  addressAttemptMs: 2000,
  /** Milliseconds of silence after which TCP asks whether the other end of a request is still there. */
  keepAliveMs: 10_000,
  /** Milliseconds that an unused connection is kept for the next request. */
  idleConnectionMs: 5000,

  // Command line

  /** Milliseconds for `trueup` to connect to its server. */
  cliConnectMs: 10_000,
  /** Milliseconds that the server may stay silent on a read. A write or a stream waits for as long as the server answers anything else in that time. */
  cliAnswerMs: 120_000,
  /** Milliseconds for which `trueup run` repeats a start that got no answer. */
  cliStartRunMs: 60_000,
  /** Milliseconds for which `trueup` repeats an upload that the server refused because it has too many. */
  cliBusyMs: 120_000,
  /** Times that one store value may change in one `trueup local`, before that counts as a loop. */
  localStoreChanges: 3,

  // Agent

  /** Milliseconds for which a decommissioned agent tries to tell a server so, each time that it is started. */
  decommissionConfirmMs: 10 * 60_000,
  /** Resources that one call of a provider gets. */
  resourcesPerBatch: 1000,
  /** The same for files, links and DNS records, where a batch's flushes or zone transfers cost more than its size. */
  resourcesPerBulkBatch: 10_000,
  /** Policies that an agent works on at one time. */
  policiesAtOnce: 64,
  /** Operations that wait for a server's acknowledgement. Past it, the oldest are dropped and counted. */
  unacknowledgedOperations: 50_000,
  /** Characters of diffs, messages and output in those operations. Past it, the oldest are dropped too. */
  unacknowledgedChars: 16 * MB,
  /** Run-once commands remembered, beyond those of the catalog. Past it, the oldest are forgotten. */
  rememberedCommands: 10_000,
  /** Interrupted run-once commands that one `hosts retry` covers. */
  reportedInterruptions: 1000,
  /** Running commands that a host reports. The oldest come first. */
  reportedCommands: 32,
  /** Characters of a running command's text. */
  reportedCommandChars: 200,
  /** Milliseconds that a command runs before it is reported. */
  reportCommandAfterMs: 1000,
  /** The same for a periodic check or a look for drift, which a large fleet would otherwise report all the time. */
  reportRoutineCommandAfterMs: 30_000,
  /** Hosts whose running commands are listed in the progress of an apply. */
  hostsWithCommandsInProgress: 100,
  /** Outputs of abandoned commands that a host keeps, in case those commands return. Past it, the oldest is dropped. */
  abandonedOutputs: 100,
  /** Paths remembered to have contained a secret, beyond those of the catalog. Past it, the oldest are forgotten. */
  rememberedSecretPaths: 10_000,
  /** Bytes by which the journal may outgrow twice its compacted size. */
  journalSlackBytes: 256 * kB,
  /** Characters of diffs and messages in one policy's report. The resources past it are listed without theirs. */
  policyReportChars: 256 * kB,
  /** Characters of diffs and messages in one preview for the gate. The resources past it are listed without theirs. */
  previewChars: 2 * MB,
  /** Folders watched with inotify. Past it, the agent warns and checks everything more often. */
  watchedFolders: 50_000,
  /** Repairs of one resource within a minute. Past it, the resource is flapping. */
  repairsPerMinute: 30,

  // Reboots

  /** Reboots in a row for one resource, with no new revision of its policies. Past it, the resource fails. */
  rebootsInARow: 3,
  /** Milliseconds from one reboot to the next, within which they count as in a row. */
  rebootRowMs: 3_600_000,
  /** Milliseconds that an agent waits for a server to agree to a reboot, before it goes back to work and asks again. */
  rebootAnswerMs: 30_000,
  /** Policies whose turns one reboot takes. */
  policiesPerReboot: 100,
  /** Turns to reboot that one policy gives in one write. The rest follow in the next. */
  turnsAtOnce: 500,
  /** Hosts that are passed over in a policy's queue because they also wait for another policy's turn. */
  rebootQueueSearch: 100,
  /** Hosts that a waiting host's status names as having the turn. */
  namedTurns: 5,

  // Providers

  /** Bytes kept of each output stream of a command. Past it, the head and the tail are kept. */
  commandOutputBytes: 1 * MB,
  /** Milliseconds to wait for more output after a command has ended, while a daemon holds its pipes open. */
  commandOutputGraceMs: 2000,
  /** Milliseconds from SIGTERM to SIGKILL, for a command that passed its timeout or that a rollback stops. */
  commandKillGraceMs: 2000,
  /** Milliseconds for one system tool that works on files or looks up accounts. */
  fileToolMs: 10 * 60_000,
  /** Milliseconds that a network or FUSE mount has to answer, before the paths below it fail. */
  remoteMountMs: 5000,
  /** Milliseconds for one `validate` command. */
  validatorMs: 5 * 60_000,
  /** Folders, or pairs of files, that one batch holds open at a time. */
  openPaths: 200,
  /** Symbolic links followed for one path. */
  linksPerPath: 40,
  /** Paths that a batch flushes one by one. Past it, their file systems are flushed whole. */
  singleFlushes: 32,
  /** Folders remembered as free of an earlier process's temporary files. */
  sweptFolders: 20_000,
  /** Bytes of a file that is read whole, to edit it or to look something up. */
  editedFileBytes: 64 * MB,
  /** Bytes of a file whose change is shown line by line. A larger one is summarised. */
  diffedFileBytes: 512 * kB,
  /** Bytes of content that one batch holds for diffs. The files after that are summarised. */
  diffedBatchBytes: 32 * MB,
  /** Milliseconds spent on one diff, before it is summarised. */
  diffMs: 200,
  /** Bytes of a replaced file that are kept for a revert. A larger one can't be reverted. */
  revertedFileBytes: 256 * MB,
  /** Redirects followed for one download. */
  downloadRedirects: 10,
  /** Milliseconds that a download may be silent. */
  downloadSilenceMs: 60_000,
  /** Milliseconds for one whole download, or one git command. */
  downloadMs: 60 * 60_000,
  /** Bytes of one download. */
  downloadBytes: 32 * 1024 * MB,
  /** Entries in one archive. */
  archiveEntries: 200_000,
  /** Bytes that one archive unpacks to. */
  unpackedBytes: 64 * 1024 * MB,
  /** Times a minute that a git server is asked where one branch stands. Past it, the last answer is used. */
  branchLookUpsPerMinute: 6,
  /** Checks of one batch that run at the same time. */
  checksAtOnce: 16,

  /** DNS zones that one batch works on side by side. */
  dnsZonesAtOnce: 8,
  /** DNS queries that await their replies on one connection. */
  dnsQueriesAtOnce: 64,
  /** Connections in a row that a DNS server may leave unanswered before its records fail. */
  dnsConnectionAttempts: 3,
  /** Bytes of one zone transfer. A larger zone is read with queries. */
  dnsTransferBytes: 32 * MB,
  /** Characters in the values of one DNS record set, as read from a server. */
  dnsRecordSetChars: 128 * kB,
  /** Bytes that a custom provider may print in answer to one batch. */
  providerOutputBytes: 16 * MB,
  /** Milliseconds that a custom provider's "retry after" can put work off. */
  providerRetryAfterMs: 24 * 3_600_000,
  /** Batches in a row that a custom provider may leave hanging before those behind them fail untried. */
  providerHangsInARow: 3,
  /** Milliseconds for one system tool that works on units, accounts, mounts or the firewall. */
  systemToolMs: 15 * 60_000,
  /** Bytes that a system tool may print when it lists packages, units or rules. */
  systemListingBytes: 32 * MB,
  /** Names that are passed to one run of a system tool. */
  namesPerTool: 1000,
  /** Milliseconds for one transaction of apt or dnf. */
  packageTransactionMs: 2 * 3_600_000,
  /** Milliseconds to wait for another program's lock on the package database or the accounts. */
  systemLockMs: 30 * 60_000,
  /** Milliseconds to wait for a unit that something else is starting or stopping, before it is judged. */
  unitJobWaitMs: 10_000,
  /** Lines of a unit's journal that are shown with its failure. */
  unitJournalLines: 20,
  /** Changed files that one notification of a service remembers. Past it, the service restarts even if it could reload. */
  notifierPaths: 10_000,

  // Several servers

  /** Addresses of servers that an agent is told. */
  serverAddresses: 32,
  /** Milliseconds for which agents are still told an address that no server uses. */
  unusedAddressMs: 7 * 24 * 3_600_000,
  /** Characters of questions and answers that travel to another server in one row. */
  relayBatchChars: 4 * MB,
  /** Such rows that a server reads at one time. */
  relayBatchesPerRead: 8,
  /** Hints that wait to go to the other servers. More are dropped. */
  unsentHints: 1000,
  /** Connections to PostgreSQL for one server's queries. Hints, each backup and the check on quiet queries take one more. */
  databaseConnections: 10,
  /** Milliseconds to wait for one of them to be free. */
  databasePoolMs: 30_000,
  /** Milliseconds to connect to PostgreSQL. */
  databaseConnectMs: 10_000,
  /** Milliseconds that a query may be quiet, before PostgreSQL is asked whether it is working on it. */
  databaseQuietMs: 3000,
  /** Milliseconds that a write may wait for one statement, before the store counts as stalled. */
  databaseStallMs: 35_000,
  /** Milliseconds that a stopping server waits for PostgreSQL. */
  databaseShutdownMs: 10_000,
  /** Milliseconds that a migration, a restore or a move may pause between two statements. */
  longWriteIdleMs: 600_000,
  /** Milliseconds for PostgreSQL to answer one query, except in a migration, a backup, a restore or a move. */
  databaseQueryMs: 120_000,
  /** Milliseconds that a server may be silent in a write, before PostgreSQL ends it and lets the others write. */
  frozenWriterMs: 30_000,
  /** Milliseconds that the leading server may be silent, before PostgreSQL lets another lead. */
  frozenLeaderMs: 15_000,

  // Faults

  /** Milliseconds between the writes that test the store, however often `/readyz` is asked. */
  storeProbeEveryMs: 10_000,
  /** Bytes that such a test writes. */
  storeProbeBytes: 8192,
  /** Bytes that the store must take before a fault counts as over. */
  storeRecoveryBytes: 262_144,
  /** Bytes that must be free on the disk of a SQLite store. With fewer, it counts as full. */
  storeFreeBytes: 1_048_576,
  /** Milliseconds that `/readyz` and `/api/v1/health` wait for one answer of the store. */
  healthAnswerMs: 2000,
  /** Milliseconds that `/metrics` waits for the fleet's gauges. */
  gaugesAnswerMs: 5000,
  /** Entries of the audit that wait for the store. Past that, requests that would add one are refused. */
  lateAuditEntries: 1000,
  /** Bytes of log lines that wait while the log can't be written. Further lines are dropped. */
  logBacklogBytes: 4_194_304,
  /** Milliseconds that the log's reader may take nothing, before that is a fault. */
  logUnreadMs: 5000,
  /** Milliseconds that a program which is ending waits for the log's reader. */
  logDrainMs: 1000,

  // Backups, retention and webhooks

  /** Milliseconds that the receiver of a backup may leave it unread. */
  backupSilenceMs: 60_000,
  /** Characters after which a line of a backup takes no further row. */
  backupLineChars: MB,
  /** Backups that one server sends at a time. */
  backupsAtOnce: 2,
  /** Events that are kept, however young they are. */
  storedEvents: 2_000_000,
  /** Operations that are kept, however young they are. */
  storedOperations: 10_000_000,
  /** Runs that have ended, and are kept however young they are. */
  storedRuns: 10_000,
  /** Hosts' results in those runs. The newest run is kept whole. */
  storedRunResults: 5_000_000,
  /** Characters of output in those runs. */
  storedRunChars: 2048 * MB,
  /** Rows that retention deletes in one write. */
  prunedPerWrite: 1000,
  /** The same for revisions, rendered policies, secret versions and pieces of files. */
  largePrunedPerWrite: 100,
  /** Milliseconds that a file, a rendered policy or a secret version stays after a plan or a catalog took it up. */
  claimMs: 24 * 3_600_000,
  /** Milliseconds for which a join token that has expired is still known as such. */
  expiredJoinTokenMs: 7 * 24 * 3_600_000,
  /** Webhooks. */
  webhooks: 32,
  /** Milliseconds for a webhook's receiver to answer. */
  webhookMs: 10_000,
  /** Milliseconds after which an event that a receiver has not taken is given up. */
  webhookRetryMs: 24 * 3_600_000,
  /** Failures in a row after which an event is given up, if the receiver answers 400, 413 or 422. */
  webhookRefusals: 5,
  /** Events that are read for one webhook at a time. */
  webhookEventsPerRead: 200,

  // Dashboard

  /** Items of one list that the dashboard loads. Past it, the view says that there are more. */
  dashboardListItems: 100_000,
  /** Characters of a run's outputs that the dashboard loads. Past it, it loads failures, and the hosts that are asked for. */
  dashboardRunChars: 50 * MB,
  /** Milliseconds of silence on the event stream, three of its keep-alives, after which the server counts as lost. */
  dashboardSilenceMs: 15_000,
  /** Milliseconds that the dashboard waits for an answer. */
  dashboardAnswerMs: 120_000,

  // Server

  /** Items in one page of a list. The default is 1,000. */
  pageItems: 10_000,
  /** Hosts that share one commit or one compile. A request can wait behind several such batches. */
  hostsPerBatch: 64,
  /** Parts of one `--limit`. */
  limitTerms: 1000,
  /** Waiting or failed hosts that the summary of an open rollout names. `rollout status` lists all. */
  namedRolloutHosts: 20,
  /** Hosts that had not converged, and things that were not undone, in the recorded outcome of an earlier change. */
  recordedHosts: 200,
  /** Hosts that the drift gate asks at once, unless `--gate-window` says otherwise. */
  gateWindow: 256,
  /** Messages of one connection that may wait to be handled. */
  queuedMessages: 64,
  /** Bytes of a message before the host has proved who it is. */
  helloBytes: 64 * kB,
  /** Reverts that a namespace lists for a host that has not caught up. Past it, the oldest resources stay. */
  manifestReverts: 100_000,
  /** Things that a plan names as removed by one resource. It counts the rest. */
  removalsPerChange: 1000,
  /** Store keys of one host in one namespace. */
  storeKeys: 1000,
  /** Labels of one host. */
  labels: 64,
  /** Bytes of a site's file whose difference between two revisions is shown line by line. */
  comparedFileBytes: 2 * MB,
  /** Parsed sites of one namespace that a server keeps in memory, besides those in use. */
  loadedSites: 8,
  /** Bytes of parsed sites in all, as estimated from their files. Eight sites stay, however large they are. */
  loadedSiteBytes: 512 * MB,
  /** Milliseconds at most until a stored site that has failed to load again and again is tried once more. */
  siteRetryMs: 600_000,
  /** Characters of rendered policies that a server keeps in memory. */
  cachedPolicyChars: 16 * MB,
  /** Characters of single resources that a server keeps parsed, for the policies that share them. */
  cachedResourceChars: 2 * MB,
  /** Characters of policies that go out with a catalog. The agent fetches the rest. */
  enclosedPolicyChars: 32 * kB,
} as const;
