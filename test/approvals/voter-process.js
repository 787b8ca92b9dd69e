import { connect } from "perdure/client";

const { connection, clockSkewMs } = JSON.parse(process.argv[2]);
const client = await connect(connection);
const realNow = Date.now;
Date.now = () => realNow() + clockSkewMs;

process.on("message", async ({ decision, id, ...options }) => {
  process.send(await client.approvals[decision](id, options).catch(({ code, message }) => ({ code, message })));
});
process.on("disconnect", () => process.exit());
process.send("ready");
