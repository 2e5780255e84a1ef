// node example.mjs PACKAGE.deb USER
// Needs @vercel/sandbox with its own credentials, and BLOB_READ_WRITE_TOKEN for a private store.
import { readFile } from "node:fs/promises";
import { Sandbox } from "@vercel/sandbox";
import { withVolume } from "./with-volume.mjs";

const [deb, user] = process.argv.slice(2);
const { BLOB_READ_WRITE_TOKEN } = process.env;
if (!deb || !/^\w[\w-]*$/.test(user ?? "") || !BLOB_READ_WRITE_TOKEN)
  throw new Error("usage: BLOB_READ_WRITE_TOKEN=... node example.mjs PACKAGE.deb USER");

async function run(who, command) {
  const result = await who.runCommand(command);
  if (result.exitCode !== 0) throw new Error(await result.stderr());
  return (await result.stdout()).trim();
}

const sandbox = await Sandbox.create({ timeout: 15 * 60 * 1000 });
await sandbox.writeFiles([{ path: "/tmp/berthfs.deb", content: await readFile(deb) }]);
await run(sandbox, { cmd: "apt-get", args: ["update"], sudo: true });
await run(sandbox, { cmd: "apt-get", args: ["install", "-y", "/tmp/berthfs.deb"], sudo: true });

const agent = await sandbox.createUser("agent");
const settings = {
  volume: `blob://users/${user}`,
  credentials: { BLOB_READ_WRITE_TOKEN },
  owner: await run(agent, { cmd: "sh", args: ["-c", "echo $(id -u):$(id -g)"] }),
  options: ["--new-folder=uploads", "--new-folder=artifacts"],
};
const script = "date >> /data/artifacts/visits && cat /data/artifacts/visits";
console.log(await withVolume(sandbox, settings, () => run(agent, { cmd: "sh", args: ["-c", script] })));
