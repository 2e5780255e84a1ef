// Runs work in a Vercel Sandbox with a berthfs volume mounted, and commits before stopping it.

const RESCUED = 4;
const RECOVERY_ATTEMPTS = 3;

/**
 * Mounts `volume` on `directory` for `owner` ("UID:GID"), awaits `work()`, commits whether or not
 * that threw, and stops the sandbox. Only root's commands get `credentials`, so run the work as a
 * user without sudo.
 *
 * Resolves to what `work` gave. If the commit fails, it rejects and leaves the sandbox running, as
 * the only copy of the work is then in `cache`. It also rejects if the work went to a rescue branch.
 */
export async function withVolume(sandbox, settings, work) {
  const { volume, credentials, owner, options = [] } = settings;
  const { directory = "/data", cache = "/var/lib/berthfs-sandbox" } = settings;

  async function asRoot(cmd, ...args) {
    const result = await sandbox.runCommand({ cmd, args, env: credentials, sudo: true });
    return { status: result.exitCode, message: (await result.stderr()).trim() };
  }

  async function mount() {
    await asRoot("mkdir", "-p", "--", directory);
    // A sandbox that times out may give no warning, so there are commits along the way too.
    const mounted = await asRoot("berthfs", "mount", `--cache-dir=${cache}`, "--allow-other",
      `--owner=${owner}`, "--commit-interval=30s", "--lock-wait=60s", ...options,
      "--", volume, directory);
    if (mounted.status !== 0) throw new Error(mounted.message);
  }

  async function commitAndStop() {
    const stored = ({ status }) => status === 0 || status === RESCUED;
    let result = await asRoot("berthfs", "unmount", "--force", "--", directory);
    for (let attempt = 0; attempt < RECOVERY_ATTEMPTS && !stored(result); attempt++)
      result = await asRoot("berthfs", "recover", `--cache-dir=${cache}`, "--", volume);
    if (stored(result)) await sandbox.stop();
    if (result.status !== 0) throw new Error(result.message);
  }

  await mount();
  try {
    return await work();
  } finally {
    await commitAndStop();
  }
}
