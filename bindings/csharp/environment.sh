# shellcheck shell=bash
# Sourced with a folder to work in. It moves to a copy of the projects there, and has dotnet write
# nowhere else, reach no network and leave no server running.

export DOTNET_CLI_HOME="$1/home" XDG_DATA_HOME="$1/home/data" TMPDIR="$1/temporary"
export NUGET_PACKAGES="$1/packages" NUGET_HTTP_CACHE_PATH="$1/home/http"
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1
export DOTNET_GENERATE_ASPNET_CERTIFICATE=false DOTNET_ADD_GLOBAL_TOOLS_TO_PATH=false
export DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK=1 MSBuildEnableWorkloadResolver=false
export DOTNET_CLI_USE_MSBUILD_SERVER=0 MSBUILDDISABLENODEREUSE=1 UseSharedCompilation=false

# The compiler is too short-lived to repay being profiled and optimised.
export DOTNET_TieredPGO=0 DOTNET_TC_CallCountThreshold=1000 DOTNET_gcServer=0

mkdir -p "$DOTNET_CLI_HOME" "$TMPDIR" "$1/source"
tar -C "$(dirname "${BASH_SOURCE[0]}")" --exclude=bin --exclude=obj -cf - . | tar -C "$1/source" -xf -
cd "$1/source" || exit
