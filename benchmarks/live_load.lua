-- For wrk. Arguments: how many agents, and "outcomes" to follow each decision with its outcome.
local agents, outcomes, owed = 1, false, {}
local headers = { ["Content-Type"] = "application/json" }

function init(args)
  agents, outcomes = tonumber(args[1]), args[2] == "outcomes"
  math.randomseed(tonumber(args[3]))
  if not outcomes then response = nil end
end

function request()
  local id = table.remove(owed)
  if id then
    local path = "/v1/agents/a" .. id:match("%d+$") .. "/decisions/" .. id .. "/outcome"
    return wrk.format("POST", path, headers, string.format('{"cost":%f}', math.random()))
  end
  local agent, r = math.random(agents) - 1, math.random
  local body = string.format('{"id":"%06x%06x-%d","context":[%f,%f,%f,%f]}',
    r(0xffffff), r(0xffffff), agent, r(), r(), r(), r())
  return wrk.format("POST", "/v1/agents/a" .. agent .. "/decisions", headers, body)
end

function response(status, _, body)
  if not body:find('"cost":%d') then table.insert(owed, body:match('"id":"([^"]+)"')) end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("%f %f %f %f %d", summary.duration / summary.requests,
    latency:percentile(50), latency:percentile(99), latency.max,
    errors.status + errors.timeout + errors.read + errors.connect))
end
